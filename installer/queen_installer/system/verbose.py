"""What `--verbose` shows. The logging module would add a tenth to the time of a probe."""

from collections.abc import Callable

listeners: list[Callable[[str], None]] = []


def say(text: str) -> None:
    """Never pass a secret. A `Url` prints without its own."""
    for listener in listeners:
        listener(text)
