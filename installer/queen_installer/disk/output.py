"""A folder outside the install tree that we put whole files in: a lock, a mirror, a launcher."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO

from queen_host.files import open_regular
from queen_installer.disk import files
from queen_installer.disk.flock import flock
from queen_installer.gate.as_root import open_folder

LOCK_SECONDS = 120


class OutputFolder:
    """Locked against our other processes for as long as it is open."""

    def __init__(self, fd: int, path: str) -> None:
        self.fd = fd
        self.path = path

    @classmethod
    @contextmanager
    def create(cls, path: str, *, follow: bool = True) -> Iterator[OutputFolder]:
        """Open the folder, making it and any above it that are missing.

        Pass `follow=False` for a name that we chose, which someone else may have made a link.
        """
        with files.writing_in(path):
            fd = _open_or_make(os.path.abspath(path), follow=follow)
            try:
                flock(fd, path, LOCK_SECONDS)
                yield cls(fd, path)
            finally:
                os.close(fd)

    def has(self, name: str) -> bool:
        return files.exists(name, self.fd)

    def replacing(self, name: str, mode: int = 0o644) -> AbstractContextManager[IO[bytes]]:
        """A link at `name` is replaced, never written through."""
        return files.replacing(self.fd, name, mode)

    def write(self, name: str, data: bytes, mode: int = 0o644) -> bool:
        """Return whether anything had to change."""
        if self.is_as_wanted(name, data, mode):
            return False
        with self.replacing(name, mode) as file:
            file.write(data)
        return True

    def is_as_wanted(self, name: str, data: bytes, mode: int) -> bool:
        """If it is, also clear what a killed write of it has left."""
        is_alike = self.has(name) and os.lstat(name, dir_fd=self.fd).st_mode == stat.S_IFREG | mode
        if is_wanted := is_alike and self.holds(name, data):
            files.discard(self.fd, files.partial_name(name))
        return is_wanted

    def holds(self, name: str, data: bytes) -> bool:
        with open_regular(name, os.O_NOFOLLOW, self.fd) as file:
            return file.read(len(data) + 1) == data


def write_file(path: str, data: bytes, mode: int = 0o644) -> bool:
    folder, name = os.path.split(os.path.abspath(path))
    with OutputFolder.create(folder) as output:
        return output.write(name, data, mode)


def _open_or_make(path: str, *, follow: bool = True) -> int:
    if not files.exists(path):
        parent = _open_or_make(os.path.dirname(path))
        try:
            files.make_folder(parent, os.path.basename(path))
        finally:
            os.close(parent)
    return open_folder(path, follow=follow)
