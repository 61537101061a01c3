"""What users type: a number of seconds, and the name of a small file."""

from __future__ import annotations

import os
from functools import cache

from queen_app.given import Given
from queen_installer.system.users import User, acting_as
from queen_manifests import limits


def seconds(text: str) -> float:
    try:
        if 0 < (value := float(text)) <= 86_400:
            return value
    except ValueError:
        pass
    raise ValueError("it is not a number of seconds above 0 and up to 86400")


def read_named_file(given: Given[str], limit: int) -> bytes:
    """Read a local file that a setting names, such as a key. It may be a pipe."""
    # Root reads a file that an env file names only with the rights of that file's owner.
    reader = given.editor if os.geteuid() == 0 and given.editor else os.geteuid()
    try:
        with acting_as(User.of(reader)):
            data = _read_once(given.path, limit)
    except OSError as error:
        # A key pasted in the place of its path must not come back in the message.
        name = "that file" if "-----" in given.value else given.path
        raise given.invalid(f"cannot read {name}: {error.strerror}") from None
    if len(data) > limit:
        raise given.invalid(limits.too_large(given.path, limit))
    return data


@cache
def _read_once(path: str, limit: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit + 1)
