"""Bounded reads that never wait on a pipe or a device."""

from __future__ import annotations

import errno
import hashlib
import io
import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from queen_manifests.errors import Unreadable
from queen_manifests.values import Sha256

CHUNK = 256 * 1024


class AppFile(NamedTuple):
    path: str
    data: bytes  # cut one byte past its limit, for its parser to refuse
    status: os.stat_result


def open_regular(path: str, flags: int = 0, dir_fd: int | None = None) -> io.BufferedReader:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags, dir_fd=dir_fd)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return open(fd, "rb")


def read_optional(
    path: str, limit: int, opener: Callable[[str], io.BufferedReader] = open_regular
) -> AppFile | None:
    """Only a file that is not there is absent. One that cannot be read might have held a pin."""
    try:
        with opener(path) as file:
            return AppFile(path, file.read(limit + 1), os.fstat(file.fileno()))
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR) and not os.path.islink(path):
            return None
        raise Unreadable(
            "filesystem.unreadable",
            f"cannot read {path}: {error.strerror}",
            f"It can decide which engine runs. Make it a file that uid {os.geteuid()} can read.",
        ) from None


def sha256(data: bytes) -> Sha256:
    return Sha256(hashlib.sha256(data).hexdigest())


def sha256_of_file(file: io.BufferedReader) -> Sha256:
    digest = hashlib.sha256()
    while chunk := file.read(CHUNK):
        digest.update(chunk)
    return Sha256(digest.hexdigest())
