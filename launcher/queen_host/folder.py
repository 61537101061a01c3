"""A folder held by descriptor, through which only private, real files and folders are opened.

Every check is made on the descriptor that is then used, so renaming something above or inside the
folder cannot put another file in the place of a checked one.
"""

from __future__ import annotations

import errno
import io
import os

from queen_host.files import open_regular
from queen_host.mending import tree_hint
from queen_host.ownership import Owners, require_private, require_private_ancestors
from queen_manifests.errors import FileSystemError, Unreadable


class Folder:
    path: str
    fd: int

    def __init__(self, name: str, owners: Owners, parent: Folder | None = None) -> None:
        """Raises FileNotFoundError if it is not there, and QueenError for any other fault."""
        self.path = f"{parent.path}/{name}" if parent else name
        self.top: str = parent.top if parent else name
        self.owners = owners
        flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
        try:
            self.fd = os.open(name, flags, dir_fd=parent.fd if parent else None)
        except OSError as error:
            raise _refusal(error, self.path, "folder") from None
        try:
            self.admit(os.fstat(self.fd), self.path)
        except BaseException:
            self.close()
            raise

    def admit(self, status: os.stat_result, path: str) -> None:
        require_private(status, path, self.owners, lambda _: tree_hint(self.top))

    def child(self, name: str) -> Folder:
        return type(self)(name, self.owners, self)

    def open(self, name: str) -> io.BufferedReader:
        path = f"{self.path}/{name}"
        try:
            file = open_regular(name, os.O_NOFOLLOW, self.fd)
        except OSError as error:
            raise _refusal(error, path, "file") from None
        try:
            self.admit(os.fstat(file.fileno()), path)
        except BaseException:
            file.close()
            raise
        return file

    def read(self, name: str, limit: int) -> bytes:
        """Return a file, cut one byte past `limit` for its parser to refuse."""
        with self.open(name) as file:
            return file.read(limit + 1)

    def held_path(self, name: str) -> str:
        """Return a path to `name` that no other user can redirect, for calls that need a path."""
        held = f"/proc/self/fd/{self.fd}"
        if os.path.isdir(held):
            return f"{held}/{name}"
        # With no /proc the folder is looked up again, so all above it must be private as well.
        real = os.path.realpath(self.path)
        require_private_ancestors(real, self.owners)
        if not os.path.samestat(os.lstat(real), os.fstat(self.fd)):
            raise FileNotFoundError(errno.ENOENT, "It was replaced", real)
        return f"{real}/{name}"

    def names(self) -> list[str]:
        return sorted(os.listdir(self.fd))

    def close(self) -> None:
        os.close(self.fd)

    def __enter__(self) -> Folder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _refusal(error: OSError, path: str, kind: str) -> Exception:
    if error.errno == errno.ENOENT:
        return FileNotFoundError(error.errno, error.strerror, path)
    if error.errno in (errno.ELOOP, errno.ENOTDIR, errno.EINVAL):
        found = "a symbolic link, " if os.path.islink(path) else ""
        return FileSystemError(
            "filesystem.not_real",
            f"{path} is {found}not a real {kind}",
            "Symlinks are never followed here. Remove it, or name the real path.",
        )
    return Unreadable(
        "filesystem.unreadable",
        f"cannot open {path}: {error.strerror}",
        f"Let uid {os.geteuid()} read it and enter the folders above it.",
    )
