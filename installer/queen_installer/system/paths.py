"""Who can change where a path leads, by one walk that stats and reads links and opens no file."""

from __future__ import annotations

import errno
import os
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import PurePath
from typing import NamedTuple

from queen_installer.system.users import User

MOST_LINKS = 40
_LONGEST = 4096
# A uid, or words for a set of users whose members we cannot list.
Writers = frozenset[int | str]
ROOT: Writers = frozenset({0})
# Ubuntu gives the first to the group syslog, and older Debians the second to staff.
_SYSTEM_FOLDERS = ("/var/log", "/usr/local")
# Only Linux can hold a folder that we may not read. Windows must get as far as its refusal.
ENTER = sum(getattr(os, name, 0) for name in ("O_PATH", "O_DIRECTORY", "O_NOFOLLOW"))


class Trail(NamedTuple):
    """What a path passed through. Each entry really was at its place when it was looked at."""

    # Where it ends, with no symlink. That need not exist.
    real: str
    # Each folder, symlink and file on the way, by its real path.
    entries: dict[str, os.stat_result]

    @property
    def links(self) -> dict[str, int]:
        """Return the owner of each symlink."""
        return {at: each.st_uid for at, each in self.entries.items() if stat.S_ISLNK(each.st_mode)}

    @property
    def redirectors(self) -> Writers:
        """Return who can make the path lead somewhere else, or has done so by a symlink."""
        found: set[int | str] = set(self.links.values())
        for path, entry in self.entries.items():
            folder = self.entries[os.path.dirname(path)]
            # In a sticky folder such as /tmp, others can add names but move only their own.
            is_sticky = folder.st_mode & stat.S_ISVTX
            found |= {folder.st_uid, entry.st_uid} if is_sticky else writers_of(folder)
        if self.real not in self.entries:
            above = (self.entries.get(str(up)) for up in PurePath(self.real).parents)
            found |= writers_of(next(filter(None, above)))
        return frozenset(found)

    @property
    def writers(self) -> Writers:
        """Return who can redirect the path, or change what is at its end."""
        end = self.entries.get(self.real)
        return self.redirectors | (writers_of(end) if end else frozenset())

    def writers_besides(self, *uids: int) -> Writers:
        """Leave out these users, and the group that each has alone and umask 002 lets write.

        An access list shows as the group's right to write, and may give it to anyone.
        """
        shared = (at for at, each in self.entries.items() if each.st_mode & stat.S_IWGRP)
        groups = {_members_of(uid) for uid in uids if User.of(uid).gid == uid}
        return self.writers - {*uids, *(() if any(map(_has_access_list, shared)) else groups)}

    @property
    def is_public(self) -> bool:
        """Say whether every user may read what is at its end."""
        modes = (each.st_mode for each in self.entries.values())
        return all(mode & (stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH) for mode in modes)

    def up_to(self, entry: str) -> Trail:
        """Return the way to one of its entries, which is then not followed."""
        kept = {entry, *map(str, PurePath(entry).parents)}
        return Trail(entry, {at: each for at, each in self.entries.items() if at in kept})


def trail(path: str) -> Trail:
    """Walk by descriptors, so that a rename meanwhile cannot pass one folder off as another."""
    here, links, entries = "/", 0, {"/": os.lstat("/")}
    ahead = [*reversed(PurePath(path if os.path.isabs(path) else f"{os.getcwd()}/{path}").parts)]
    with ExitStack() as stack, suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        folders = {"/": os.open("/", ENTER)}
        stack.callback(os.close, folders["/"])
        while ahead:
            name, fd = ahead.pop(), folders[here]
            above, here = here, "/" + os.path.normpath(os.path.join(here, name)).lstrip("/")
            if here in folders:
                continue
            entries[here] = os.lstat(name, dir_fd=fd)
            if stat.S_ISLNK(entries[here].st_mode):
                if (links := links + 1) > MOST_LINKS:
                    break
                ahead += reversed(PurePath(_target(name, fd, entries[here])).parts)
                here = above
            elif ahead:
                folders[here] = os.open(name, ENTER, dir_fd=fd)
                stack.callback(os.close, folders[here])
                entries[here] = os.fstat(folders[here])
    return Trail(os.path.normpath(os.path.join(here, *reversed(ahead))), entries)


def _has_access_list(path: str) -> bool:
    if sys.platform != "linux":
        return False
    try:
        return "system.posix_acl_access" in os.listxattr(path, follow_symlinks=False)
    except OSError:
        return True


def _members_of(gid: int) -> str:
    """Name a group among the writers of a file."""
    return f"the members of group {gid}"


def writers_of(entry: os.stat_result) -> Writers:
    """Return who can change one file or folder. An ACL that grants writing shows as g+w."""
    group = [_members_of(entry.st_gid)] if entry.st_mode & stat.S_IWGRP else []
    others = ["all users"] if entry.st_mode & stat.S_IWOTH else []
    return frozenset([entry.st_uid, *group, *others])


def only_root_writes(*paths: str) -> bool:
    """Say whether nobody else can change what is at these, or put something there."""
    return all(trail(path).writers <= ROOT for path in paths)


def administrators() -> Writers:
    """Return root, and those whom the system itself lets write in its folders."""
    return ROOT.union(*(trail(folder).writers - {"all users"} for folder in _SYSTEM_FOLDERS))


def unresolved(path: str) -> str:
    """Make a path absolute as the shell sees it: getcwd() would resolve `current`."""
    logical = os.path.normpath(os.path.join(os.environ.get("PWD", ""), path))
    if os.path.isabs(logical) and os.path.realpath(logical) == os.path.realpath(path):
        return logical
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)


def absolute(path: str) -> str:
    """Return a path that came from outside, if it is whole, plain and safe to print."""
    if not (
        path.isprintable()
        and len(path) <= _LONGEST
        and os.path.normpath(f"/{path.lstrip('/')}") == path
    ):
        raise ValueError("it is not an absolute path with no control character and no '..'")
    return path


def _target(name: str, fd: int, link: os.stat_result) -> str:
    """Read a symlink, and see that it is still the one whose owner was noted."""
    target, now = os.readlink(name, dir_fd=fd), os.lstat(name, dir_fd=fd)
    if (now.st_ino, now.st_ctime_ns) != (link.st_ino, link.st_ctime_ns):
        raise OSError(errno.EAGAIN, "It was replaced while it was being read", name)
    return target
