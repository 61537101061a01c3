"""The files that systemd opens or runs as root for a unit, whoever its user is."""

from __future__ import annotations

import re
from collections.abc import Iterator

from queen_installer.site.managers.systemd.properties import COMMANDS, FILE_LISTS, Properties
from queen_installer.site.managers.systemd.syntax import words
from queen_installer.site.managers.text import UNKNOWN

LOGS = ("StandardOutput", "StandardError")
_ONE_PATH = (*LOGS, "StandardInput", "EnvironmentFile", "PIDFile", "RootDirectory", "RootImage")


def paths(keys: Properties) -> Iterator[tuple[str, str]]:
    """Yield each key that names such a file, with the path."""
    for key, values in keys.items():
        for value in values.splitlines():
            if key in _ONE_PATH:
                found = [re.sub(r"^(-|\w+:)", "", value)]
            elif key in FILE_LISTS:
                found = [part.lstrip("-") for word in words(value) for part in word.split(":")]
            elif key in COMMANDS and re.match(r"[-@:]*[+!]", value):
                found = words(value.lstrip("-@:+!"))
            else:
                continue
            yield from ((key, path) for path in found if path[:1] == "/" and UNKNOWN not in path)
