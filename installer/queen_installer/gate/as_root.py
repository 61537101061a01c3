"""Files, folders and programs, for a process that may still be root.

Each function here does the plain thing for anyone else. For root, it refuses what another user
could have chosen. So the code above calls these, and never asks who it is.
"""

from __future__ import annotations

import io
import os
import stat
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import PurePath
from typing import TypedDict

from queen_app.beliefs import Beliefs
from queen_host.files import AppFile, open_regular, read_optional
from queen_installer.gate.drop import is_root, require_able_to_become, withheld
from queen_installer.system.paths import ENTER, ROOT, only_root_writes, trail, writers_of
from queen_installer.system.users import User, names_of, nobody
from queen_manifests.errors import ForeignSetting


class RunOptions(TypedDict, total=False):
    user: int
    group: int
    extra_groups: list[int]


def beliefs() -> Beliefs:
    """Return which of the app's files and symlinks this process may go by."""
    if is_root():
        read = partial(read_optional, opener=_open_for_root)
        return Beliefs(_require_roots_file, resolve, read, withheld)
    return Beliefs(withheld=withheld)


def may_believe(*paths: str) -> bool:
    return not is_root() or only_root_writes(*paths)


def may_believe_file(file: os.stat_result) -> bool:
    """Say the same of one open file, wherever it lies."""
    return not is_root() or writers_of(file) <= ROOT


def resolve(path: str) -> str:
    """Return the real path. Root follows no symlink that another user made, or could have moved."""
    if not is_root():
        return os.path.realpath(path)
    found = trail(path)
    for link in found.links:
        if others := found.up_to(link).redirectors - ROOT:
            raise ForeignSetting(
                "settings.dotenv_unsafe",
                f"root does not follow the symlink {link}, because {names_of(others)} could have "
                "pointed it somewhere else",
                "Check where it leads. Then name the real path, or run this as the user who owns "
                "what is there.",
            )
    return found.real


def open_folder(path: str, *, follow: bool = True) -> int:
    """Open a folder to write in. With `follow` false, its own name may not be a symlink."""
    flags = os.O_RDONLY | os.O_DIRECTORY
    if not is_root():
        return os.open(path, flags | (0 if follow else os.O_NOFOLLOW))
    above, name = os.path.split(os.path.abspath(path))
    real = resolve(path) if follow else os.path.join(resolve(above), name)
    fd = os.open("/", ENTER)
    try:
        for name in PurePath(real).parts[1:]:  # One at a time, as any may be a symlink by now.
            fd, above_fd = os.open(name, ENTER, dir_fd=fd), fd
            os.close(above_fd)
        return os.open(".", flags, dir_fd=fd)
    finally:
        os.close(fd)


def make_folder_for(user: User, path: str, mode: int) -> None:
    """Make an empty folder for `user`, or finish one that a killed run left. Leave any other."""
    above = open_folder(os.path.dirname(path))
    try:
        with suppress(FileExistsError):
            os.mkdir(os.path.basename(path), 0o700, dir_fd=above)
            os.fsync(above)
        fd = os.open(os.path.basename(path), os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
    finally:
        os.close(above)
    try:
        if os.fstat(fd).st_uid == os.geteuid() and not os.listdir(fd):
            os.fchmod(fd, mode)
            os.fchown(fd, user.uid, user.gid if is_root() else -1)
    finally:
        os.close(fd)


def unprivileged() -> RunOptions:
    """Return what `subprocess` needs so that a program does not run as root."""
    if not is_root():
        return {}
    require_able_to_become(user := nobody())  # Or the program would be blamed.
    return {"user": user.uid, "group": user.gid, "extra_groups": []}


def _open_for_root(path: str) -> io.BufferedReader:
    """Open an app's file, unless another user has linked it to one that is not theirs."""
    way = trail(path)
    if not (others := way.redirectors - ROOT):
        return open_regular(path)
    if (end := way.entries.get(way.real)) is None:
        os.stat(path)  # It raises what opening would.
    elif stat.S_ISREG(end.st_mode) and (
        way.real == path
        or way.is_public
        or (end.st_uid in others and {*way.links.values()} <= ROOT | {end.st_uid})
    ):
        with ExitStack() as stack:
            stack.callback(os.close, folder := open_folder(os.path.dirname(way.real)))
            file = open_regular(os.path.basename(way.real), os.O_NOFOLLOW, folder)
            if os.path.samestat(end, os.fstat(file.fileno())):
                return file
            file.close()
    raise ForeignSetting(
        "settings.dotenv_unsafe",
        f"root does not read {path}, which {names_of(others)} could have pointed at a private file",
        "Put the file itself there, or give the whole release to one user.",
    )


def _require_roots_file(file: AppFile, variable: str) -> None:
    if others := (writers_of(file.status) | trail(file.path).writers) - ROOT:
        raise ForeignSetting(
            "settings.dotenv_unsafe",
            f"root does not take {variable} from {file.path}, which {names_of(others)} can change",
            f"Set {variable} in the environment of this command.",
        )
