"""Whether the engine would start on a state directory, by its own rules, and how to mend it.

No fix changes a folder above the directory: those are the app's, or a home, and a `chown` or
`chmod` there would break the site. The fix for them is to move the state.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import stat
from collections.abc import Iterator
from typing import NamedTuple

from queen_app.app import App
from queen_app.settings import STATE_DIR
from queen_installer.master.state import CONTROL, CONTROL_LOCK, MASTER_LOCK, STATUS, is_dedicated
from queen_installer.system.users import User, acting_as, may_become
from queen_manifests.errors import CheckFailed

_MOST_LINKS = 40


class Fault(NamedTuple):
    reason: str
    # A shell line for root that mends it in place. With none, the state must move.
    command: str | None = None

    def error(self, path: str, user: User, spare: str) -> CheckFailed:
        """`spare` is where the state could move to."""
        message = f"the engine would refuse {path} as its state directory: {self.reason}"
        if self.command:
            return CheckFailed("state.unsafe", message, f"As root, run `{self.command}`.")
        # A master may be running in it, and would stop if it changed hands.
        while os.path.lexists(spare) and (spare == path or os.lstat(spare).st_uid != user.uid):
            spare += f"-{user.uid}"
        hint = (
            f"Give it another. As root, run `{_make(spare, user.name)}`. Then put "
            f"`{STATE_DIR.variable}={spare}` in the app's .env, and run "
            "`php artisan config:cache` again if the app caches its configuration."
        )
        return CheckFailed("state.unsafe", message, hint)


def refusal(found: list[Fault], path: str, user: User, spare: str) -> CheckFailed:
    """Name them all at once, with one line that mends them all."""
    commands = [fault.command for fault in found if fault.command]
    command = " && ".join(commands) if len(commands) == len(found) else None
    return Fault("; ".join(fault.reason for fault in found), command).error(path, user, spare)


def spare_directory(app: App) -> str:
    """Return a place for this app alone. It is the same for each of its releases."""
    names = [name for name in app.storage.split("/") if name not in ("", "shared", "storage")]
    name = re.sub(r"[^A-Za-z0-9.-]+", "-", names[-1] if names else "app")[:40]
    digest = hashlib.sha256(os.fsencode(app.storage)).hexdigest()[:6]
    return f"/var/lib/queen-supervisor-{name}-{digest}"


def faults(path: str, user: User) -> list[Fault]:
    """Judge `path` as artisan writes it: the engine checks the links in it as well.

    Call this as that user or as root. Nobody else can see into the directory.
    """
    if not path.startswith("/") or ".." in path.split("/") or len(_levels(path)) == 1:
        return [Fault("it must be an absolute path below /, with no '..'")]
    path = _levels(path)[-1]
    try:
        if above := next(_faults_above(os.path.dirname(path), user), None):
            return [above]
        return list(_faults_within(path, user) if os.path.lexists(path) else _absent(path, user))
    except OSError as error:
        return [Fault(f"{error.filename} cannot be examined: {error.strerror}")]


def _levels(path: str) -> list[str]:
    names = [name for name in os.path.normpath(path).split("/") if name]
    return ["/" + "/".join(names[:depth]) for depth in range(len(names) + 1)]


def _faults_above(parent: str, user: User, links: int = 0) -> Iterator[Fault]:
    for folder in _levels(parent):
        try:
            found = os.lstat(folder)
        except FileNotFoundError:
            if links:
                yield Fault(f"a link above it leads to {folder}, which does not exist")
            return
        is_link = stat.S_ISLNK(found.st_mode)
        # Where only trusted users can add names, it does not matter who made a link.
        owner_matters = not is_link or os.stat(os.path.dirname(folder)).st_mode & stat.S_ISVTX
        if owner_matters and found.st_uid not in (0, user.uid):
            owner = User.of(found.st_uid).name
            yield Fault(f"{folder} belongs to {owner}, and the master runs as {user.name}")
        elif is_link and links == _MOST_LINKS:
            yield Fault(f"the link {folder} leads in a circle")
        elif is_link:
            target = os.path.join(os.path.dirname(folder), os.readlink(folder))
            yield from _faults_above(target, user, links + 1)
        elif not stat.S_ISDIR(found.st_mode):
            yield Fault(f"{folder} is not a folder")
        elif found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not found.st_mode & stat.S_ISVTX:
            yield Fault(f"{folder} is writable by its group, by others or through an ACL")
        elif not _may(user, os.X_OK, folder):
            yield Fault(f"{user.name} may not enter {folder}")


def _absent(path: str, user: User) -> Iterator[Fault]:
    """The engine makes the directory, but none of its parents."""
    *parents, _ = missing = [level for level in _levels(path) if not os.path.lexists(level)]
    nearest = os.path.dirname(missing[0])
    if os.statvfs(nearest).f_flag & os.ST_RDONLY:
        yield Fault(f"{nearest} is on a read-only file system")
    elif parents:
        owner = User.of(os.stat(nearest).st_uid).name
        make_parents = shlex.join(["install", "-d", "-m", "0755", "-o", owner, *parents])
        yield Fault(f"{parents[0]} does not exist", f"{make_parents} && {_make(path, user.name)}")
    elif not _may(user, os.W_OK, nearest):
        yield Fault(f"it does not exist, and {user.name} cannot create it", _make(path, user.name))


def _faults_within(path: str, user: User) -> Iterator[Fault]:
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode):
        yield Fault("it is a link" if stat.S_ISLNK(found.st_mode) else "it is not a folder")
    elif os.statvfs(path).f_flag & os.ST_RDONLY:
        yield Fault("it is on a read-only file system")
    elif (found.st_uid, stat.S_IMODE(found.st_mode)) == (user.uid, 0o700):
        yield from _faults_of_files(path, user)
    elif not is_dedicated(path):
        yield Fault("it is a folder for other things, and not private to the master")
    elif found.st_uid != user.uid:
        reason = f"it belongs to {User.of(found.st_uid).name}, and the master runs as {user.name}"
        # One that is in use may be a running master's, which would stop if it changed hands.
        is_spare = found.st_uid == 0 and not _may_hold_state(path)
        yield Fault(reason, _make(path, user.name) if is_spare else None)
    else:
        reason = f"it has mode {stat.S_IMODE(found.st_mode):04o}, not 0700"
        yield Fault(reason, f"chmod 00700 {shlex.quote(path)}")
        yield from _faults_of_files(path, user)


def _may_hold_state(path: str) -> bool:
    return not os.access(path, os.R_OK, effective_ids=True) or bool(os.listdir(path))


def _faults_of_files(path: str, user: User) -> Iterator[Fault]:
    """The engine replaces the status and a stale control, and mends its own lock's mode."""
    for name in (CONTROL_LOCK, MASTER_LOCK, STATUS, CONTROL):
        file = f"{path}/{name}"
        if not os.path.lexists(file):
            continue
        found, is_lock = os.lstat(file), name in (CONTROL_LOCK, MASTER_LOCK)
        mode = stat.S_IMODE(found.st_mode)
        is_mode_usable = mode == 0o600 if name == CONTROL_LOCK else mode & 0o600 == 0o600
        if stat.S_ISDIR(found.st_mode) or (is_lock and not stat.S_ISREG(found.st_mode)):
            yield Fault(f"{name} in it is not a file", shlex.join(["mv", file, f"{file}.old"]))
        elif is_lock and (found.st_uid != user.uid or not is_mode_usable):
            reason = f"{name} in it belongs to {User.of(found.st_uid).name} with mode {mode:04o}"
            chown = shlex.join(["chown", "-h", user.name, file])
            command = f"{chown} && chmod 0600 {shlex.quote(file)}"
            yield Fault(f"{reason}, not to {user.name} with mode 0600", command)


def _make(path: str, owner: str) -> str:
    """Five digits, or a setgid bit that is inherited from the parent would stay."""
    return shlex.join(["install", "-d", "-m", "00700", "-o", owner, path])


def _may(user: User, access: int, path: str) -> bool:
    if user.uid != os.geteuid() and not may_become(user):
        return True  # It cannot be told from here.
    with acting_as(user):
        return os.access(path, access, effective_ids=True)
