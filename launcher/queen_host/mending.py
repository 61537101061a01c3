"""The one command that mends an unsafe install tree, or why no command can. Only errors load it."""

from __future__ import annotations

import os
import re
import shlex
import stat

from queen_manifests.errors import FileSystemError, WrongOwner

# These show the modes that they were mounted with, whatever a file is given.
_WITHOUT_MODES = (
    *("vboxsf", "prl_fs", "vmhgfs", "fuse.vmhgfs-fuse", "drvfs"),
    *("vfat", "exfat", "msdos", "ntfs", "fuseblk"),
)
ELSEWHERE = "Set QUEEN_SUPERVISOR_INSTALL_PATH to a folder on one of this host's own disks."


def with_tree_hint(error: FileSystemError, top: str, uid: int) -> FileSystemError:
    if _file_system(top) in _WITHOUT_MODES:
        return ignores_modes(top)
    names = _names(top)
    if any(not re.fullmatch(r"\.install\.lock|[0-9]+(\.[0-9]+){2}", name) for name in names):
        # Never a chown or a recursive chmod of a folder such as /opt, nor any chmod of /tmp.
        if isinstance(error, WrongOwner) or os.stat(top).st_mode & stat.S_ISVTX:
            error.hint = f"{top} holds other things too. Give the engine a folder of its own."
    elif isinstance(error, WrongOwner):
        error.hint = f"If you trust what it holds, run `chown -R {uid} {shlex.quote(top)}`."
    else:
        error.hint = f"Run `chmod -R go-w,ug-s {shlex.quote(top)}`."
    return error


def ignores_modes(path: str) -> FileSystemError:
    message = f"{path} is on a mount that ignores file modes, so other users can change it"
    return FileSystemError("filesystem.no_modes", message, ELSEWHERE)


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return ["?"]


def _file_system(path: str) -> str:
    try:
        device = os.stat(path).st_dev
        with open("/proc/self/mountinfo", "rb") as mounts:
            for line in map(os.fsdecode, mounts):
                if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                    return line.partition(" - ")[2].split()[0]
    except OSError:
        pass
    return ""
