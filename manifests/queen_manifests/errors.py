"""The one error type. The first word of its code says what the caller can do about it."""


class QueenError(Exception):
    """What failed and where (`message`), and what to do (`hint`)."""

    def __init__(self, code: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint

    @property
    def kind(self) -> str:
        return self.code.partition(".")[0]


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would act on instead of showing."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    """Quote a value from outside for a message, cut to a length that can be read."""
    return repr(text if len(text) <= 200 else text[:200] + "...")
