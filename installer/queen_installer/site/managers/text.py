"""A definition's file as text, within limits. Each fault is a ValueError that names its cause."""

from __future__ import annotations

import re

from queen_host.files import open_regular
from queen_manifests import limits
from queen_manifests.errors import SettingsError, quoted

LIMIT = 256 * limits.KIB
LINE_LIMIT = 16 * limits.KIB
# Stands for a specifier or variable that only the service manager can expand.
UNKNOWN = "\0"
TRUE = ("true", "yes", "on", "1")


def read(path: str) -> bytes:
    with open_regular(path) as file:
        return file.read(LIMIT + 1)


def decode(data: bytes) -> str:
    if len(data) > LIMIT:
        raise ValueError(limits.too_large("it", LIMIT))
    if b"\0" in data:
        raise ValueError("it holds NUL bytes, as UTF-16 does")
    return data.decode("utf-8-sig")


def bounded(line: str) -> str:
    if len(line) > LINE_LIMIT:
        raise ValueError(limits.too_large("a line", LINE_LIMIT))
    return line


def expand(text: str, pattern: str, known: dict[str, str]) -> str:
    return re.sub(pattern, lambda match: known.get(match[0], UNKNOWN), text)


def cause(error: OSError | ValueError) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)


def require_printable(*values: str) -> None:
    """No format can carry a line break as text, and any of them would take it for a new key."""
    for value in values:
        if not value.isprintable():
            raise SettingsError(
                "settings.invalid",
                f"{quoted(value)} holds a newline or another character that is not printable",
                "A service's definition cannot carry it. Use another name.",
            )
