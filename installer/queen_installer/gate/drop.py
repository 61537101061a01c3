"""Give up root for good, with all of root's that the next user should not have."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache

from queen_installer.system.users import User
from queen_manifests.errors import WrongOwner

ROOTS_FOLDERS = (
    "HOME",
    "TMPDIR",
    "COMPOSER_HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
)
# The names of root's variables that did not pass. A pin in one must not be lost in silence.
withheld: set[str] = set()


def is_root() -> bool:
    """Say whether this process can be anyone. The root of a rootless container cannot."""
    return os.geteuid() == 0 and not _is_only_user()


@cache
def started_as() -> int:
    """Return the uid that ran this command, whoever it is by now."""
    return os.geteuid()


def become(user: User) -> None:
    """Be `user` for the rest of this process.

    There is no exec afterwards, so the kernel lets that user neither trace it nor read its memory.
    """
    started_as()
    try:
        os.setgroups(user.groups())
        os.setgid(user.gid)
        os.setuid(user.uid)
    except (OSError, OverflowError, ValueError):
        raise _cannot_become(user) from None
    for name in ROOTS_FOLDERS:
        os.environ.pop(name, None)
    os.environ["HOME"] = user.home


def require_able_to_become(user: User) -> None:
    """Try it in a child. Root in a container may lack the right, or that user."""
    if (pid := os.fork()) == 0:
        try:
            become(user)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(pid, 0)[1]:
        raise _cannot_become(user)


def _cannot_become(user: User) -> WrongOwner:
    return WrongOwner(
        "filesystem.owner",
        f"root cannot act as {user.name} here",
        "Run this as the ordinary user who owns the app, or let root switch users (CAP_SETUID).",
    )


@cache
def _is_only_user() -> bool:
    with suppress(OSError), open("/proc/self/uid_map", "rb") as file:
        return file.read().split()[2:] == [b"1"]
    return False
