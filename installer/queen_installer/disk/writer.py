"""Every change to an install tree. They are methods of the held lock, so none is made without it.

A published folder is never modified. It is replaced or removed as a whole.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import IO

from queen_host.folder import Folder
from queen_host.mending import ignores_modes
from queen_installer.disk import files, layout
from queen_installer.disk.exchange import exchange
from queen_installer.disk.flock import flock
from queen_installer.disk.output import OutputFolder
from queen_installer.disk.tree import Tree
from queen_installer.gate.as_root import open_folder
from queen_manifests.targets import Target
from queen_manifests.values import Version


class Staging:
    """A folder beside its destination, so that publishing never crosses a file system."""

    def __init__(self, versions: Folder) -> None:
        self.versions = versions
        self.name = _scratch_name()
        files.make_folder(versions.fd, self.name)
        self.folder = versions.child(self.name)

    def new_file(self, name: str, mode: int = 0o644) -> AbstractContextManager[IO[bytes]]:
        return files.synced(files.create_file(self.folder.fd, name, mode), mode)

    def write(self, name: str, data: bytes) -> None:
        with self.new_file(name) as file:
            file.write(data)


class TreeWriter:
    def __init__(self, top: Folder) -> None:
        self.top = top

    @classmethod
    @contextmanager
    def acquire(cls, tree: Tree, seconds: float) -> Iterator[TreeWriter]:
        """Make the tree if need be, lock it, and finish whatever a killed run left."""
        with files.writing_in(tree.path), ExitStack() as stack:
            if not files.exists(tree.path):
                _make_top(tree)
            top = stack.enter_context(tree.open())
            fd = _open_lock_file(top)
            stack.callback(os.close, fd)
            flock(fd, f"{tree.path}/{layout.LOCK_FILE}", seconds)
            writer = cls(top)
            for version in layout.versions_among(top.names()):
                writer._tidy(version)
            yield writer

    @contextmanager
    def stage(self, version: Version) -> Iterator[Staging]:
        try:
            files.make_folder(self.top.fd, version)
            with self.top.child(version) as versions:
                staging = Staging(versions)
                with staging.folder:
                    yield staging
        except BaseException:
            with suppress(OSError):  # The first error is the one to report.
                self._tidy(version)
            raise
        self._tidy(version)

    def publish(self, staging: Staging, target: Target) -> None:
        versions = staging.versions
        files.sync_folder(staging.folder.fd)
        if target.name not in versions.names():
            _rename(versions, staging.name, target.name)
        elif exchange(versions.fd, staging.name, target.name):
            files.sync_folder(versions.fd)
        else:
            # The launcher prefers a successor, so this rename publishes it. _tidy then
            # gives it the proper name.
            _rename(versions, staging.name, target.successor)

    def remove(self, version: Version, target: Target) -> None:
        with self.top.child(version) as versions:
            _retire(versions, target.name)
        self._tidy(version)

    def _tidy(self, version: Version) -> None:
        with self.top.child(version) as versions:
            for name in versions.names():
                if target := layout.SUCCESSORS.get(name):
                    if target.name in versions.names():
                        _retire(versions, target.name)
                    _rename(versions, name, target.name)
            for name in versions.names():
                if name.startswith(layout.SCRATCH_PREFIX):
                    # NFS keeps the file of a running engine. A later run gets it.
                    with suppress(OSError):
                        files.remove_tree(versions.fd, name)
            is_empty = not versions.names()
        if is_empty:
            os.rmdir(version, dir_fd=self.top.fd)


def _make_top(tree: Tree) -> None:
    parent, name = os.path.split(tree.path)
    if tree.makes_parent and not files.exists(parent):
        with OutputFolder.create(parent):
            pass
    fd = open_folder(parent, follow=False)
    try:
        if not files.make_folder(fd, name):
            os.rmdir(name, dir_fd=fd)
            raise ignores_modes(parent)
    finally:
        os.close(fd)


def _open_lock_file(top: Folder) -> int:
    with suppress(FileExistsError):
        files.create_file(top.fd, layout.LOCK_FILE, 0o600).close()
    top.open(layout.LOCK_FILE).close()  # Refuses one that is not real and private.
    # For writing, because NFS grants an exclusive lock to nothing less.
    return os.open(layout.LOCK_FILE, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=top.fd)


def _retire(versions: Folder, name: str) -> None:
    try:
        _rename(versions, name, _scratch_name())
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        files.remove_tree(versions.fd, name)  # overlayfs cannot move a lower layer's folder.


def _rename(folder: Folder, old: str, new: str) -> None:
    os.rename(old, new, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)
    files.sync_folder(folder.fd)


def _scratch_name() -> str:
    return layout.SCRATCH_PREFIX + os.urandom(8).hex()
