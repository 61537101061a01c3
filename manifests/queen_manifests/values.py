"""Strings that are validated once, where they are made. Each raises ValueError."""

from __future__ import annotations

from queen_manifests.errors import quoted


class Sha256(str):
    """A SHA-256 digest, given in either case and held in lower case."""

    def __new__(cls, text: str) -> Sha256:
        if len(text) != 64 or text.strip("0123456789abcdefABCDEF"):
            raise ValueError(f"{quoted(text)} is not a SHA-256 digest (64 hex digits)")
        return super().__new__(cls, text.lower())

    @classmethod
    def as_typed(cls, text: str) -> Sha256:
        """GitHub's release page shows a digest as `sha256:HEX`."""
        return cls(text[7:] if text.lower().startswith("sha256:") else text)


class Commit(str):
    def __new__(cls, text: str) -> Commit:
        if len(text) not in (40, 64) or text.strip("0123456789abcdef"):
            raise ValueError(f"{quoted(text)} is not a commit (40 or 64 lowercase hex digits)")
        return super().__new__(cls, text)


class Version(str):
    """`X.Y.Z`, with one spelling for each version, so it is safe in a path or a URL."""

    def __new__(cls, text: str) -> Version:
        parts = text.split(".")
        if len(parts) != 3 or not all(_is_plain_number(part) for part in parts):
            raise ValueError(f"{quoted(text)} is not a version of the form X.Y.Z")
        return super().__new__(cls, text)

    @classmethod
    def as_typed(cls, text: str) -> Version:
        return cls(text.removeprefix("v"))

    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, self.split(".")))


def _is_plain_number(text: str) -> bool:
    return text.isdecimal() and len(text) <= 9 and str(int(text)) == text
