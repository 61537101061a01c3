"""A unit's `EnvironmentFile=`. Unlike Laravel, systemd knows no `${NAME}` and no late comment."""

from __future__ import annotations

import codecs
import glob
import re

from queen_host.files import open_regular
from queen_manifests import limits

_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
# All that follows the `=` can match nothing, so a failed quote is never tried twice.
_ENTRY = re.compile(
    rf"^[ \t]*(\w+)[ \t]*=((?:[ \t]*(?:{_QUOTED}))*)[ \t]*((?:[^\\\n]|\\.)*)",
    re.MULTILINE | re.DOTALL,
)


def expand(pattern: str) -> list[tuple[str, bool]]:
    """Return the files that it names, and whether each must exist."""
    name = pattern.removeprefix("-")
    return [(path, name == pattern) for path in sorted(glob.glob(name)) or [name]]


def read(path: str) -> dict[str, str]:
    with open_regular(path) as file:
        return parse(file.read(limits.DOTENV + 1))


def parse(data: bytes) -> dict[str, str]:
    """No error repeats a value, because the file may hold secrets."""
    if len(data) > limits.DOTENV:
        raise ValueError(limits.too_large("it", limits.DOTENV))
    if data.startswith(codecs.BOM_UTF8) or b"\0" in data:
        raise ValueError("it has a byte-order mark, or NUL bytes as UTF-16 does")
    text = data.decode(errors="surrogateescape").replace("\r\n", "\n")
    return {name: _value(quoted, plain) for name, quoted, plain in _ENTRY.findall(text)}


def _value(quoted: str, plain: str) -> str:
    """A value is any number of quoted parts, then the rest of the line."""
    parts = [
        part[1:-1] if part[0] == "'" else re.sub(r'\\(?:\n|(["\\`$]))', r"\1", part[1:-1])
        for part in re.findall(_QUOTED, quoted, re.DOTALL)
    ]
    return "".join(parts) + re.sub(r"\\(?:\n|(.))", r"\1", plain.rstrip(" \t"))
