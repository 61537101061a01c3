"""Put bin/queen in an app, never in the place of a file that is not ours."""

from __future__ import annotations

import os
import stat

from queen_host.files import open_regular
from queen_installer.disk.files import exists
from queen_installer.disk.output import OutputFolder
from queen_installer.portable import archive
from queen_manifests.errors import FileSystemError

PATH = "bin/queen"


def require_free(path: str) -> None:
    """Refuse anything in the way of bin/queen but an earlier one."""
    folder = os.path.dirname(path)
    if exists(folder) and not stat.S_ISDIR(os.lstat(folder).st_mode):
        raise _in_the_way(folder, "is a file or a symbolic link, and not a real folder")
    if exists(path) and not _is_ours(path):
        raise _in_the_way(path, "was not written by `queen init`")


def write(path: str, content: bytes) -> bool:
    """Return whether the file changed."""
    folder, name = os.path.split(path)
    with OutputFolder.create(folder, follow=False) as output:
        require_free(path)
        return output.write(name, content, 0o755)


def _is_ours(path: str) -> bool:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return False
    with open_regular(path, os.O_NOFOLLOW) as file:
        # One whose line ends were converted on the way is ours, and needs writing again.
        return file.read(2 * len(archive.HEAD)).replace(b"\r", b"").startswith(archive.HEAD)


def _in_the_way(path: str, reason: str) -> FileSystemError:
    hint = "Move it to another name and run this again, or use `queen lock` for the lock alone."
    return FileSystemError("filesystem.foreign", f"{path} {reason}, so it was left alone", hint)
