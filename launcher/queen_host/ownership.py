"""Who can change a file, and the command that mends it when that is the wrong people."""

import os
import shlex
import stat
from collections.abc import Callable

from queen_manifests.errors import FileSystemError, WrongOwner, quoted

Owners = frozenset[int]
SUPERUSER: Owners = frozenset({0})


def _chmod_hint(path: str) -> str:
    return f"Run `chmod go-w {shell_word(path)}`."


def require_private(
    status: os.stat_result, path: str, owners: Owners, hint: Callable[[str], str] = _chmod_hint
) -> None:
    """Refuse what anyone but `owners` can change. An ACL that grants writing shows as g+w."""
    if status.st_uid not in owners:
        allowed = " or ".join(map(str, sorted(owners)))
        message = f"{path} belongs to uid {status.st_uid}, not to uid {allowed}"
        # No chown for root to paste: the app's files may have chosen this path.
        remake = "If an install made it, remove it and install again. Otherwise use another path."
        raise WrongOwner("filesystem.owner", message, remake)
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        mode = f"{stat.S_IMODE(status.st_mode):04o}"
        message = f"{path} is writable by its group or by others (mode {mode})"
        raise FileSystemError("filesystem.writable", message, hint(path))


def require_private_ancestors(path: str, owners: Owners) -> None:
    """Refuse a path that anyone but `owners` can redirect by renaming a folder above it."""
    for status, folder in ancestors(path, owners):
        require_private(status, folder, owners)


def ancestors(path: str, owners: Owners) -> list[tuple[os.stat_result, str]]:
    """Return the folders above `path` that must be private."""
    found = []
    folder = os.path.realpath(os.path.dirname(path))
    while True:
        status = os.lstat(folder)
        # In a sticky folder such as /tmp, others can add names but cannot move ours.
        if not (status.st_mode & stat.S_ISVTX and status.st_uid in owners):
            found.append((status, folder))
        if folder == "/":
            return found
        folder = os.path.dirname(folder)


def parse_uid(user: str) -> int:
    """Take a name, or a uid that needs no passwd entry."""
    if user.isascii() and user.isdigit() and int(user) < 2**32 - 1:
        return int(user)
    import pwd  # Windows has none, and must get as far as being told that it is not supported.

    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        raise ValueError(f"there is no user {quoted(user)}") from None


shell_word = shlex.quote
