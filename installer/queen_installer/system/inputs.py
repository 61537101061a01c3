"""What users type: a number of seconds, and the name of a small file."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from queen_app.given import Given, Place
from queen_manifests import limits

MAX_SECONDS = 86_400
# In the home that this process began with.
CALLERS_NETRC = os.path.expanduser("~/.netrc")
# A pipe gives its bytes only once, and root cannot read its own files after the gate.
_held: dict[str, bytes] = {}
_APPS = (Place.ENV_FILE, Place.CONFIG)


def seconds(text: str) -> float:
    try:
        if 0 < (value := float(text)) <= MAX_SECONDS:
            return value
    except ValueError:
        pass
    raise ValueError(f"it must be a number of seconds, more than 0 and at most {MAX_SECONDS}")


def read_named_file(given: Given[str], limit: int) -> bytes:
    """Read a local file that a setting names, such as a key."""
    try:
        require_regular_if_apps(given)
        data = _held[given.path] if is_held(given) else _read(given.path, limit)
    except OSError as error:
        # A key pasted in the place of its path must not come back in the message.
        name = "that file" if "-----" in given.value else given.path
        raise given.invalid(f"cannot read {name}: {error.strerror}") from None
    if len(data) > limit:
        raise given.invalid(limits.too_large(given.path, limit))
    return data


def require_regular_if_apps(given: Given[str]) -> None:
    """Whoever runs the command may give a pipe. In an app's files, it would hang the command."""
    if given.source not in _APPS:
        return
    with suppress(OSError):  # Whoever opens it will say why it cannot be read.
        if not stat.S_ISREG(os.stat(given.path).st_mode):
            raise given.invalid(
                f"{given.path} is not a regular file",
                "Name a regular file. A pipe works only in an option or an environment variable.",
            )


def hold(path: str, limit: int) -> None:
    """Read a file now, for a later step that may no longer open it. That step reports any fault."""
    with suppress(OSError):
        if path not in _held:
            _read(path, limit)


def is_held(given: Given[str]) -> bool:
    """Say whether its bytes were read earlier. An app's file cannot get root's by naming them."""
    return given.path in _held and given.source not in _APPS


@contextmanager
def openable(given: Given[str]) -> Iterator[str]:
    """Yield a path to the same bytes, for a library that takes nothing else."""
    if not is_held(given):
        yield given.path
        return
    import tempfile

    with tempfile.TemporaryFile(buffering=0) as copy:  # It has no name for anyone else to open.
        copy.write(_held[given.path])
        copy.seek(0)
        yield f"/dev/fd/{copy.fileno()}"


def _read(path: str, limit: int) -> bytes:
    with open(path, "rb") as file:
        return _held.setdefault(path, file.read(limit + 1))
