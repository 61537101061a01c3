"""The one set of rules for a state directory: whether the engine would start on it.

No fix changes a folder above the directory: those are the app's, or a home, and a `chown` or
`chmod` there would break the site. Nor does any need root, as an app's files can name any folder.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from queen_installer.system.paths import MOST_LINKS
from queen_installer.system.users import User
from queen_manifests.errors import CheckFailed

STATUS, CONTROL = "status.json", "control.json"
MASTER_LOCK, CONTROL_LOCK = "supervisor.lock", "control.lock"
_FILES = (CONTROL_LOCK, MASTER_LOCK, STATUS, CONTROL)


class Flaw(NamedTuple):
    reason: str
    # A command for the master's user that mends it in place.
    command: tuple[str, ...] = ()
    # All that is wrong is that nobody has made the directory yet.
    is_absent: bool = False


def flaws(path: str, user: User) -> list[Flaw]:
    """Judge `path` as artisan writes it: the engine checks the symlinks in it as well.

    Call this as that user. Nobody else can see into the directory.
    """
    if not path.startswith("/") or ".." in path.split("/") or len(_levels(path)) == 1:
        return [Flaw("it must be an absolute path below /, with no '..'")]
    path = _levels(path)[-1]
    try:
        if above := flaw_above(path, user.uid):
            return [above]
        nearest = next(filter(os.path.lexists, reversed(_levels(path)[:-1])))
        if not os.access(nearest, os.X_OK):
            return [Flaw(f"{user.name} may not enter {nearest}")]
        if os.statvfs(path if os.path.exists(path) else nearest).f_flag & os.ST_RDONLY:
            return [Flaw("it is on a read-only file system")]
        return list(_within(path, user) if os.path.lexists(path) else _absent(path, nearest, user))
    except OSError as error:
        return [Flaw(f"{error.filename} cannot be examined: {error.strerror}")]


def flaw_above(path: str, uid: int) -> Flaw | None:
    return next(map(Flaw, _reasons_above(os.path.dirname(path), uid, 0)), None)


def difference(found: os.stat_result, uid: int, mode: int) -> str | None:
    """Complete a sentence about a file that is not exactly so. `mode` includes its type."""
    if stat.S_IFMT(found.st_mode) != stat.S_IFMT(mode):
        return f"is not a real {'folder' if stat.S_ISDIR(mode) else 'file'}"
    if found.st_uid != uid:
        return f"belongs to {User.of(found.st_uid).name}, not to {User.of(uid).name}"
    if found.st_mode != mode:
        return f"has mode {stat.S_IMODE(found.st_mode):04o}, not {stat.S_IMODE(mode):04o}"
    return None


def is_dedicated(path: str) -> bool:
    """Never advise, or write a unit that makes, a chown or chmod of a folder such as /var/lib."""
    with suppress(OSError):
        names = set(os.listdir(path)) - {".gitignore", "lost+found"}
        is_masters = not names or bool(names & {*_FILES, "exits", "telemetry"})
        return is_masters and not os.stat(path).st_mode & stat.S_ISVTX
    return True


def require_dedicated(path: str) -> None:
    if not is_dedicated(path):
        message = f"{path} holds other files, and the master needs a folder to itself"
        hint = f"Give the master its own, such as {os.path.join(path, 'queen-supervisor')}."
        raise CheckFailed("state.shared", message, hint)


def _levels(path: str) -> list[str]:
    names = [name for name in os.path.normpath(path).split("/") if name]
    return ["/" + "/".join(names[:depth]) for depth in range(len(names) + 1)]


def _reasons_above(parent: str, uid: int, links: int) -> Iterator[str]:
    for folder in _levels(parent):
        try:
            found = os.lstat(folder)
        except FileNotFoundError:
            if links:
                yield f"a symlink above it leads to {folder}, which does not exist"
            return
        is_link = stat.S_ISLNK(found.st_mode)
        # Where only trusted users can add names, it does not matter who made a link.
        owner_matters = not is_link or os.stat(os.path.dirname(folder)).st_mode & stat.S_ISVTX
        if owner_matters and found.st_uid not in (0, uid):
            owner = User.of(found.st_uid).name
            yield f"{folder} belongs to {owner}, and the master runs as {User.of(uid).name}"
        elif is_link and links == MOST_LINKS:
            yield f"the symlink {folder} is a loop"
        elif is_link:
            target = os.path.join(os.path.dirname(folder), os.readlink(folder))
            yield from _reasons_above(target, uid, links + 1)
        elif not stat.S_ISDIR(found.st_mode):
            yield f"{folder} is not a folder"
        elif found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not found.st_mode & stat.S_ISVTX:
            yield f"{folder} is writable by its group, by others or through an ACL"


def _absent(path: str, nearest: str, user: User) -> Iterator[Flaw]:
    """The engine makes the directory, but none of its parents."""
    parents = _levels(path)[len(_levels(nearest)) : -1]
    if any(os.path.basename(parent).startswith("~") for parent in parents):
        yield Flaw("Laravel does not expand ~ to a home folder")
    elif not os.access(nearest, os.W_OK):
        yield Flaw(f"it does not exist, and {user.name} cannot create it", is_absent=True)
    elif parents:
        yield Flaw(f"{parents[0]} does not exist", ("mkdir", "-m", "0755", *parents), True)


def _within(path: str, user: User) -> Iterator[Flaw]:
    found = os.lstat(path)
    if reason := difference(found, user.uid, stat.S_IFDIR | 0o700):
        if not (stat.S_ISDIR(found.st_mode) and found.st_uid == user.uid and is_dedicated(path)):
            yield Flaw(f"it {reason}")
            return
        # Five digits, or a setgid bit that is inherited from the parent would stay.
        yield Flaw(f"it {reason}", ("chmod", "00700", path))
    for name in _FILES:
        if os.path.lexists(file := f"{path}/{name}") and (flaw := _flaw_of_file(file, user)):
            yield flaw


def _flaw_of_file(file: str, user: User) -> Flaw | None:
    """The engine replaces the status and a stale control, and mends its own lock's mode."""
    found, name = os.lstat(file), os.path.basename(file)
    reason = difference(found, user.uid, stat.S_IFREG | 0o600)
    is_own = stat.S_ISREG(found.st_mode) and found.st_uid == user.uid
    if name == MASTER_LOCK:
        is_mended = is_own and found.st_mode & 0o600 == 0o600
    else:
        is_mended = name != CONTROL_LOCK and not stat.S_ISDIR(found.st_mode)
    if reason is None or is_mended:
        return None
    command = ("chmod", "0600", file) if is_own else ("mv", file, f"{file}.old")
    return Flaw(f"{name} in it {reason}", command)
