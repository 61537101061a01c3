"""Root acting as another user."""

from __future__ import annotations

import os
import pwd
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import NamedTuple

from queen_host.ownership import parse_uid
from queen_manifests.errors import QueenError, WrongOwner

# What the launcher's code and Python's codecs import only when they first need it.
_LOADED_ON_DEMAND = (
    "queen_app.dotenv",
    "queen_manifests.composer_lock",
    "queen_manifests.lock",
    "shlex",
    *(
        f"encodings.utf_{kind}"
        for kind in ("8_sig", "16", "16_be", "16_le", "32", "32_be", "32_le")
    ),
)


class User(NamedTuple):
    uid: int
    gid: int
    name: str

    @classmethod
    def of(cls, uid: int) -> User:
        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            return cls(uid, uid, str(uid))  # Containers often run as a bare number.
        return cls(uid, entry.pw_gid, entry.pw_name)

    @classmethod
    def parse(cls, text: str) -> User:
        return cls.of(parse_uid(text))


def nobody() -> User:
    try:
        return User.parse("nobody")
    except ValueError:
        return User.of(65534)


@contextmanager
def acting_as(user: User) -> Iterator[None]:
    """Have the kernel treat us as `user`, so that nothing in their folders can misdirect root.

    Import nothing inside: Python and this package may be where only root can read them.
    """
    if user.uid == os.geteuid():
        yield
        return
    for name in _LOADED_ON_DEMAND:
        import_module(name)
    with ExitStack() as undo:
        groups, gid, uid = os.getgroups(), os.getegid(), os.geteuid()
        try:
            os.setgroups(os.getgrouplist(user.name, user.gid))
            undo.callback(os.setgroups, groups)
            os.setegid(user.gid)
            undo.callback(os.setegid, gid)
            os.seteuid(user.uid)
            undo.callback(os.seteuid, uid)
        except (OSError, OverflowError):
            raise WrongOwner(
                "filesystem.owner",
                f"uid {uid} cannot act as {user.name} here",
                f"Run this command as {user.name}, or as a root that may change user.",
            ) from None
        yield


def may_become(user: User) -> bool:
    """Root in a user namespace, or without CAP_SETUID, may not."""
    if os.geteuid() != 0:
        return False
    try:
        with acting_as(user):
            return True
    except QueenError:
        return False
