"""What users type: a number of seconds, and the name of a small file."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from functools import cache

from queen_app.given import Given, Place
from queen_installer.system.users import User, acting_as
from queen_manifests import limits

MAX_SECONDS = 86_400


def seconds(text: str) -> float:
    try:
        if 0 < (value := float(text)) <= MAX_SECONDS:
            return value
    except ValueError:
        pass
    raise ValueError(f"it must be a number of seconds, more than 0 and at most {MAX_SECONDS}")


def read_named_file(given: Given[str], limit: int) -> bytes:
    """Read a local file that a setting names, such as a key."""
    # Root reads a file that an env file names only with the rights of that file's owner.
    reader = given.editor if os.geteuid() == 0 and given.editor else os.geteuid()
    try:
        with acting_as(User.of(reader)):
            require_regular_if_apps(given)
            data = _read_once(given.path, limit)
    except OSError as error:
        # A key pasted in the place of its path must not come back in the message.
        name = "that file" if "-----" in given.value else given.path
        raise given.invalid(f"cannot read {name}: {error.strerror}") from None
    if len(data) > limit:
        raise given.invalid(limits.too_large(given.path, limit))
    return data


def require_regular_if_apps(given: Given[str]) -> None:
    """Whoever runs the command may give a pipe. In an app's files, it would hang the command."""
    if given.source not in (Place.ENV_FILE, Place.CONFIG):
        return
    with suppress(OSError):  # Whoever opens it will say why it cannot be read.
        if not stat.S_ISREG(os.stat(given.path).st_mode):
            raise given.invalid(
                f"{given.path} is not a regular file",
                "Name a regular file. A pipe works only in an option or an environment variable.",
            )


@cache  # A pipe gives its bytes only once.
def _read_once(path: str, limit: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit + 1)
