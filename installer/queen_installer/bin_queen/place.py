"""Put bin/queen in an app, never in the place of a file that is not ours, or of a newer one."""

from __future__ import annotations

import codecs
import os
import stat

from queen_host.files import open_regular
from queen_installer import __version__
from queen_installer.bin_queen import archive
from queen_installer.disk.files import exists
from queen_installer.disk.output import OutputFolder
from queen_manifests import limits
from queen_manifests.errors import FileSystemError, SettingsError
from queen_manifests.values import Version

PATH, ATTRIBUTES = "bin/queen", "bin/.gitattributes"
LIMIT, _ATTRIBUTES_LIMIT = 2 * limits.MIB, limits.MIB
# Git obeys the last line of the nearest file, so no rule elsewhere in the repository outranks this.
_AS_IT_IS = b"/queen binary !filter !ident !working-tree-encoding"


def require_free(app: str) -> None:
    """Refuse anything in the way of bin/queen but one from this version or an older one."""
    path = os.path.join(app, PATH)
    folder = os.path.dirname(path)
    if exists(folder) and not stat.S_ISDIR(os.lstat(folder).st_mode):
        raise _in_the_way(folder, "is a file or a symlink, and not a real folder")
    _read_attributes(app)
    if not exists(path):
        return
    theirs = archive.written_by(read(path, LIMIT) or b"")
    if theirs is None:
        raise _in_the_way(path, "was not written by `queen init`")
    if theirs.numbers() > Version(__version__).numbers():
        raise SettingsError(
            "bin_queen.version",
            f"{path} is from version {theirs} of this tool, and `queen init` would downgrade it "
            f"to {__version__}",
            f"Upgrade this tool to {theirs}. If you mean to downgrade, delete {PATH} first.",
        )


def write(app: str, content: bytes) -> tuple[bool, bool]:
    """Return whether bin/queen changed, and whether its line for git had to be written."""
    folder, name = os.path.split(os.path.join(app, PATH))
    with OutputFolder.create(folder, follow=False) as output:
        require_free(app)
        attributes = _read_attributes(app)
        if is_new := attributes != (wanted := _with_our_line(attributes)):
            output.write(os.path.basename(ATTRIBUTES), wanted)
        return output.write(name, content, 0o755), is_new


def read(path: str, limit: int) -> bytes | None:
    """Read one byte past the limit. Return None for a symlink, or anything else but a file."""
    if not stat.S_ISREG(os.lstat(path).st_mode):
        return None
    with open_regular(path, os.O_NOFOLLOW) as file:
        return file.read(limit + 1)


def _read_attributes(app: str) -> bytes:
    path = os.path.join(app, ATTRIBUTES)
    found = read(path, _ATTRIBUTES_LIMIT) if exists(path) else b""
    if found is None or len(found) > _ATTRIBUTES_LIMIT:
        raise _in_the_way(path, "is not a regular file of at most 1 MiB")
    return found


def _with_our_line(attributes: bytes) -> bytes:
    """Keep the user's lines as they are, and ours after them."""
    lines = attributes.removeprefix(codecs.BOM_UTF8).strip().split(b"\n")
    if lines[-1] == _AS_IT_IS:
        return attributes
    theirs = b"".join(line for line in attributes.splitlines(True) if line.strip() != _AS_IT_IS)
    if theirs and not theirs.endswith(b"\n"):
        theirs += b"\n"
    return theirs + _AS_IT_IS + b"\n"


def _in_the_way(path: str, reason: str) -> FileSystemError:
    hint = "Rename it, and run this again."
    return FileSystemError("filesystem.foreign", f"{path} {reason}, so it was left alone", hint)
