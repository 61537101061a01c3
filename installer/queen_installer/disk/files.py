"""New files and folders, with explicit modes, on disk before anything points at them."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from queen_manifests.codes import Code
from queen_manifests.errors import FileSystemError, QueenError

_FULL: tuple[Code, str] = "filesystem.full", "Free some space there and run this again."
_DENIED: tuple[Code, str] = "filesystem.denied", "Run this as a user who may write there."
_OTHER_REFUSAL: tuple[Code, str] = "filesystem.io", "Check that path and its disk, then try again."
_REFUSALS: dict[int, tuple[Code, str]] = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EROFS: ("filesystem.read_only", "Run this before the file system is made read-only."),
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
}


class Unsupported(OSError):
    """The file system lacks something that a safe write needs."""


def create_file(dir_fd: int, name: str, mode: int) -> IO[bytes]:
    """O_EXCL never follows a link and never opens a file that someone else put there."""
    with _no_umask():
        return open(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd), "w+b")


@contextmanager
def synced(file: IO[bytes], mode: int) -> Iterator[IO[bytes]]:
    with file:
        os.fchmod(file.fileno(), mode)
        yield file
        file.flush()
        os.fsync(file.fileno())


def make_folder(dir_fd: int, name: str) -> bool:
    """Leave one that exists as it is. Return False if the mount ignored a new one's mode."""
    try:
        with _no_umask():
            os.mkdir(name, 0o755, dir_fd=dir_fd)
    except FileExistsError:
        return True
    fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=dir_fd)
    try:
        os.fchmod(fd, 0o755)  # Undoes a default ACL's mask and an inherited setgid bit.
        is_private = not os.fstat(fd).st_mode & 0o022
    finally:
        os.close(fd)
    sync_folder(dir_fd)
    return is_private


def sync_folder(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise Unsupported("sync a folder, so a power cut could lose the change") from None
        raise


def remove_tree(dir_fd: int, name: str) -> None:
    """Never follows a link. shutil.rmtree takes a descriptor only from Python 3.11."""
    if not stat.S_ISDIR(os.lstat(name, dir_fd=dir_fd).st_mode):
        os.unlink(name, dir_fd=dir_fd)
        return
    for _, folders, names, fd in os.fwalk(name, topdown=False, dir_fd=dir_fd):
        for each in (*names, *folders):
            is_folder = stat.S_ISDIR(os.lstat(each, dir_fd=fd).st_mode)
            (os.rmdir if is_folder else os.unlink)(each, dir_fd=fd)
    os.rmdir(name, dir_fd=dir_fd)


@contextmanager
def replacing(
    dir_fd: int, name: str, mode: int, before_rename: Callable[[], None] = lambda: None
) -> Iterator[IO[bytes]]:
    """Give `name` new content in one rename. The caller holds a lock that covers the name."""
    partial = partial_name(name)
    discard(dir_fd, partial)
    try:
        with synced(create_file(dir_fd, partial, mode), mode) as file:
            yield file
        before_rename()
        os.rename(partial, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            discard(dir_fd, partial)
        raise
    sync_folder(dir_fd)


def exists(path: str, dir_fd: int | None = None) -> bool:
    """Unlike os.path.lexists, this does not take a failing disk for an absent file."""
    try:
        os.lstat(path, dir_fd=dir_fd)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def partial_name(name: str) -> str:
    """Always the same, so that the next writer clears what a killed one left."""
    return f".{name}.partial"


def discard(dir_fd: int, name: str) -> None:
    if exists(name, dir_fd):  # A read-only mount answers unlink with EROFS regardless.
        os.unlink(name, dir_fd=dir_fd)


@contextmanager
def writing_in(path: str) -> Iterator[None]:
    """Calls made by descriptor fail without a path. Say where it was."""
    try:
        yield
    except OSError as error:
        raise refusal(error, f"cannot write in {path}") from None


def refusal(error: OSError, what: str) -> QueenError:
    if isinstance(error, Unsupported):
        message = f"{what}: its file system cannot {error}"
        return FileSystemError("filesystem.unsupported", message, "Use a folder on a local disk.")
    code, hint = _REFUSALS.get(error.errno or 0, _OTHER_REFUSAL)
    return FileSystemError(code, f"{what}: {error.strerror or error}", hint)


@contextmanager
def _no_umask() -> Iterator[None]:
    """A chmod afterwards is not enough: a kill before it would leave the umask's mode for good."""
    umask = os.umask(0)
    try:
        yield
    finally:
        os.umask(umask)
