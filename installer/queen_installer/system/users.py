"""Root acting as another user. A change of user that fails is an error, never a run as root."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, TypedDict

from queen_host.ownership import parse_uid
from queen_manifests.errors import WrongOwner


class User(NamedTuple):
    uid: int
    gid: int
    name: str
    home: str = "/"

    @classmethod
    def of(cls, uid: int) -> User:
        import pwd  # Windows has none, and must get as far as being told that it is not supported.

        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            return cls(uid, uid, str(uid))  # Containers often run as a bare number.
        return cls(uid, entry.pw_gid, entry.pw_name, entry.pw_dir)

    @classmethod
    def parse(cls, text: str) -> User:
        return cls.of(parse_uid(text))

    @property
    def login_variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def groups(self) -> list[int]:
        # getgrouplist() takes a C int, and macOS gives nobody the gid -2 as 4294967294.
        signed = self.gid - 2**32 if self.gid >= 2**31 else self.gid
        return _settable([gid % 2**32 for gid in os.getgrouplist(self.name, signed)])


class RunOptions(TypedDict, total=False):
    user: int
    group: int
    extra_groups: list[int]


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
    with ExitStack() as undo:
        groups, gid, uid = _settable(os.getgroups()), os.getegid(), os.geteuid()
        try:
            os.setgroups(user.groups())
            undo.callback(os.setgroups, groups)
            os.setegid(user.gid)
            undo.callback(os.setegid, gid)
            os.seteuid(user.uid)
            undo.callback(os.seteuid, uid)
        except (OSError, OverflowError, ValueError):
            raise _cannot_change(uid, user) from None
        yield


def become(user: User) -> None:
    """Give up root for the rest of this process."""
    try:
        os.setgroups(user.groups())
        os.setgid(user.gid)
        os.setuid(user.uid)
    except (OSError, OverflowError, ValueError):
        raise _cannot_change(0, user) from None


def _cannot_change(uid: int, user: User) -> WrongOwner:
    return WrongOwner(
        "filesystem.owner",
        f"uid {uid} cannot act as {user.name} here",
        "Run this as the ordinary user who owns the app, or let root switch users (CAP_SETUID).",
    )


def run_options(user: User) -> RunOptions:
    """Return what `subprocess` needs so that a program never runs with root's rights for `user`."""
    if os.geteuid() != 0:
        # While root acts as someone, its real uid is still 0, and a program could take that back.
        return {"user": os.geteuid(), "group": os.getegid()} if os.getuid() == 0 else {}
    if user.uid == 0 or _is_only_user():
        return {}
    with acting_as(user):  # Raises if that cannot be done.
        return {"user": user.uid, "group": user.gid, "extra_groups": user.groups()}


def can_act_as(user: User) -> bool:
    """Root in a user namespace, or without CAP_SETUID, cannot be anyone else."""
    with suppress(WrongOwner), acting_as(user):
        return True
    return False


def may(user: User, access: int, path: str | os.PathLike[str]) -> bool:
    """Ask the kernel, which also knows the ACLs. The caller can act as that user."""
    with acting_as(user):
        return os.access(path, access, effective_ids=True)


def is_root() -> bool:
    return os.geteuid() == 0


def _is_only_user() -> bool:
    """The root of a rootless container is an ordinary user, with nobody else to become."""
    with suppress(OSError), open("/proc/self/uid_map", "rb") as file:
        return file.read().split()[2:] == [b"1"]
    return False


def _settable(groups: list[int]) -> list[int]:
    """macOS reports more groups than the 16 that it lets a process set."""
    return groups[: os.sysconf("SC_NGROUPS_MAX")]
