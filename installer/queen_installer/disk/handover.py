"""`--owner`: give a tree that root made to the user who runs it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from queen_host.folder import Folder
from queen_installer.disk import layout
from queen_installer.disk.writer import TreeWriter
from queen_installer.system.users import User
from queen_manifests.errors import FileSystemError, QueenError, TemporaryError
from queen_manifests.targets import BY_NAME


def require_only_ours(top: Folder, owner: User) -> None:
    for _ in _roots_part(top, owner):
        pass


def hand_over(writer: TreeWriter, owner: User) -> None:
    if leftovers := list(layout.leftovers(writer.top)):
        # It would stay root's, and the owner could never clear it.
        message = (
            f"{leftovers[0]} could not be removed, so the install path keeps its owner for now"
        )
        raise TemporaryError(
            "temporary.busy", message, "Stop any engine that runs from it; try again."
        )
    for fd in _roots_part(writer.top, owner):
        os.fchown(fd, owner.uid, owner.gid)


def _roots_part(top: Folder, owner: User) -> Iterator[int]:
    """Yield what is still root's, each folder after its content.

    In that order the owner never has a folder that root is still working in, and a folder that
    they have is finished, so a killed hand-over can be resumed.
    """
    if _is_theirs(top, owner):
        return
    versions = layout.versions_among(top.names())
    _require_names(top, {layout.LOCK_FILE, *versions})
    for version in versions:
        with top.child(version) as folder:
            if _is_theirs(folder, owner):
                continue
            names = [name for name in folder.names() if not layout.is_leftover(name)]
            _require_names(folder, {*BY_NAME, *filter(layout.is_leftover, folder.names())})
            for name in names:
                with folder.child(name) as platform:
                    if not _is_theirs(platform, owner):
                        _require_names(platform, layout.platform_files(version, BY_NAME[name]))
                        yield from _files(platform, platform.names())
                        yield platform.fd
            yield folder.fd
    yield from _files(top, [name for name in top.names() if name == layout.LOCK_FILE])
    yield top.fd


def _files(folder: Folder, names: list[str]) -> Iterator[int]:
    for name in names:
        with folder.open(name) as file:
            if os.fstat(file.fileno()).st_nlink > 1:
                raise _not_ours(f"{folder.path}/{name} is a hard link to a file elsewhere")
            yield file.fileno()


def _is_theirs(folder: Folder, owner: User) -> bool:
    return os.fstat(folder.fd).st_uid == owner.uid


def _require_names(folder: Folder, ours: set[str]) -> None:
    for name in folder.names():
        if name not in ours:
            raise _not_ours(f"{folder.path}/{name} is not part of an installation")


def _not_ours(what: str) -> QueenError:
    return FileSystemError(
        "filesystem.foreign",
        f"{what}, so the install path keeps its owner",
        "Move it away, or use an install path that holds nothing else.",
    )
