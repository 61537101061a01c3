"""What `--verbose` shows. The logging module would add a tenth to the time of a probe."""

from collections.abc import Callable

from queen_app.given import Given, Setting
from queen_manifests.errors import QueenError

listeners: list[Callable[[str], None]] = []


def say(text: str) -> None:
    """Never pass a secret. A `Url` prints without its own."""
    for listener in listeners:
        listener(text)


def show_source(setting: Setting[object], given: Given[object]) -> None:
    """Say where a setting came from. Its value could be a token, or a key pasted for its path."""
    say(f"setting {setting.option[2:]} comes from {given.origin}")


def bug(error: Exception) -> QueenError:
    """Show the traceback of an exception that is being handled, and return the error to print."""
    if listeners:
        import traceback

        for line in traceback.format_exc().splitlines():
            say(line)
    hint = "This is a bug. Please report it, with what the command prints under --verbose."
    return QueenError("internal.error", f"{type(error).__name__}: {error}", hint)
