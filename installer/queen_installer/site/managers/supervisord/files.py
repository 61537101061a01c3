"""supervisord's configuration files, read as it reads them."""

from __future__ import annotations

import configparser
import glob
import os
import re
from typing import NamedTuple

from queen_installer.site.managers import text, tool

MAIN_FILES = ("/etc/supervisor/supervisord.conf", "/etc/supervisord.conf")
MAX_LINES = 4096
# A variable of `environment=`, with its value in quotes of either kind, or bare.
PAIR = r"""\b(\w+)=(?:"([^"]*)"|'([^']*)'|([^,\s]*))"""

Sections = dict[str, dict[str, str]]


class AllFiles(NamedTuple):
    files: dict[str, Sections]
    # Each file that could not be read, with the reason.
    unread: dict[str, OSError | ValueError]


def main_file() -> str | None:
    return next(filter(os.path.lexists, MAIN_FILES), None)


def required_main_file() -> str:
    if main := main_file():
        return main
    raise tool.absent(f"supervisord has no configuration at {' or '.join(MAIN_FILES)}")


def read_all(main: str) -> AllFiles:
    found = AllFiles({}, {})
    _read_into(found, main)
    for pattern in included(main, found.files.get(main, {})):
        folder = os.path.dirname(pattern)
        if os.path.isdir(folder) and not os.access(folder, os.R_OK | os.X_OK):
            found.unread[folder] = PermissionError(0, "Permission denied")
        for file in sorted(glob.glob(pattern)):
            _read_into(found, file)
    return found


def included(main: str, sections: Sections) -> list[str]:
    here = os.path.dirname(main)
    patterns = sections.get("include", {}).get("files", "").replace("%(here)s", here).split()
    return [os.path.join(here, pattern) for pattern in patterns]


def sections(data: bytes) -> Sections:
    content = re.sub(r"\r\n?", "\n", text.decode(data))
    ini = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"), strict=False)
    # configparser takes quadratic time over bad lines and over runs of white space.
    if content.count("\n") > MAX_LINES or re.search(r"[^\S\n]{256}", content):
        raise ValueError(f"it has more than {MAX_LINES} lines, or 256 spaces in a row")
    try:
        ini.read_string(content)
    except (configparser.Error, AttributeError) as error:
        # Not its message, which quotes a line that may hold a secret.
        raise ValueError(f"supervisord could not read it ({type(error).__name__})") from None
    return {name: dict(ini[name]) for name in ini.sections()}


def control(*words: str, seconds: float = tool.SECONDS, check: bool = True) -> str:
    """Without -c, it would take a supervisord.conf in the working directory."""
    return tool.run(
        "supervisorctl", "-c", required_main_file(), *words, seconds=seconds, check=check
    )


def _read_into(found: AllFiles, file: str) -> None:
    try:
        found.files[file] = sections(text.read(file))
    except (OSError, ValueError) as error:
        found.unread[file] = error
