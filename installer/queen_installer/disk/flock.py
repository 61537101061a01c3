"""flock(2), which the kernel releases when its holder dies, so no lock is ever stale."""

import errno
import fcntl
import time

from queen_installer.disk.files import Unsupported
from queen_manifests.errors import TemporaryError


def try_flock(fd: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
            raise Unsupported("lock a file, which keeps two writers apart") from None
        raise
    return True


def flock(fd: int, path: str, seconds: float) -> None:
    """Wait for an exclusive lock, which lasts until `fd` is closed."""
    deadline = time.monotonic() + seconds
    pause = 0.001
    while not try_flock(fd):
        if time.monotonic() > deadline:
            raise TemporaryError(
                "temporary.busy",
                f"another process has held {path} for more than {seconds:g} s",
                "Try again when it has finished.",
            )
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
