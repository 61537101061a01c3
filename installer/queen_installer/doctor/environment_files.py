"""A unit's `EnvironmentFile=`. Unlike Laravel, systemd knows no `${NAME}` and no late comment."""

from __future__ import annotations

import codecs
import glob
import re

from queen_host.files import open_regular
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.unit_files import UNKNOWN
from queen_manifests import limits

_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_ENTRY = re.compile(
    rf"^[ \t]*+(\w++)[ \t]*+=((?:[ \t]*+(?:{_QUOTED}))*+)[ \t]*+((?:[^\\\n]|\\.)*+)",
    re.MULTILINE | re.DOTALL,
)


def read_all(findings: Findings, patterns: tuple[str, ...]) -> dict[str, str]:
    environment: dict[str, str] = {}
    for pattern in patterns:
        if UNKNOWN in pattern:
            findings.skipped("unit", "an EnvironmentFile that only the service manager can expand")
            continue
        name = pattern.removeprefix("-")
        for path in sorted(glob.glob(name)) or [name]:
            try:
                with open_regular(path) as file:
                    environment |= parse(file.read(limits.DOTENV + 1))
            except PermissionError:
                findings.skipped("unit", f"the settings in {path}: run this as root")
            except (OSError, ValueError) as error:
                if not (pattern.startswith("-") and isinstance(error, FileNotFoundError)):
                    reason = error.strerror if isinstance(error, OSError) else error
                    message = f"systemd cannot take the EnvironmentFile {path}: {reason}"
                    fix = "Save it there as plain UTF-8, or take it out of the unit."
                    findings.problem("unit", "unit.environment_file", message, fix)
    return environment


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
