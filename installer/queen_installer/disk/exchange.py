"""Swap two names in one step. Python has no call for it."""

import ctypes
import errno
import os
import sys

_RENAME_EXCHANGE = 2  # Also the value of macOS's RENAME_SWAP.
# NFS has no exchange, overlayfs will not move a lower layer's folder, and seccomp may forbid it.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EXDEV, errno.EPERM)


def exchange(dir_fd: int, first: str, second: str) -> bool:
    """Return False, having changed nothing, where that cannot be done."""
    libc = ctypes.CDLL(None, use_errno=True)
    arguments = (dir_fd, first.encode(), dir_fd, second.encode(), _RENAME_EXCHANGE)
    call = getattr(libc, "renameatx_np" if sys.platform == "darwin" else "renameat2", None)
    if call is None:
        return False
    if call(*arguments) == 0:
        return True
    number = ctypes.get_errno()
    if number in _UNSUPPORTED:
        return False
    raise OSError(number, os.strerror(number))
