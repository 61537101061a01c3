"""The syntax of a unit file: its lines, its quoted words and its time spans."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from queen_installer.site.managers import text

_QUOTED = r"""(?s)"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'"""
_ESCAPES = {"n": "\n", "t": "\t", "s": " "}
_SECONDS = {
    **dict.fromkeys(("us", "usec", "\N{MICRO SIGN}s"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
    **dict.fromkeys(("M", "month", "months"), 2_629_800),
    **dict.fromkeys(("y", "year", "years"), 31_557_600),
}


class Line(NamedTuple):
    section: str
    key: str
    # As written: nothing is expanded or unquoted.
    value: str


def lines_of(data: bytes) -> Iterator[Line]:
    section = ""
    for line in _joined(text.decode(data)):
        key, equals, value = (part.strip() for part in text.bounded(line).partition("="))
        if line.startswith("["):
            section = line
        elif equals:
            yield Line(section, key, value)


def raw_words(value: str) -> list[str]:
    return [word[0] for word in re.finditer(rf"(?s)(?:{_QUOTED[4:]}|\\.|\S)+", value)]


def unquoted(word: str) -> str:
    def unescaped(part: str) -> str:
        return re.sub(r"(?s)\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), part)

    return re.sub(
        rf"{_QUOTED}|(\\.)", lambda part: unescaped("".join(filter(None, part.groups()))), word
    )


def words(value: str) -> list[str]:
    return [unquoted(word) for word in raw_words(value)]


def word(value: str) -> str:
    """Write any text as one word."""
    value = value.replace("%", "%%")
    if re.fullmatch(r"[\w%/.,=+@-]+", value, re.ASCII):
        return value
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def command(parts: list[str]) -> str:
    if re.search(r"""['"\\$]""", parts[0]):
        # systemd refuses or mangles these in the program's own path, but not in an argument.
        parts = ["/bin/sh", "-c", 'exec "$0" "$@"', *parts]
    return " ".join(word(part.replace("$", "$$")) for part in parts)


def bare_path(path: str) -> str:
    """For a key that takes no quotes. A slash keeps a final space or backslash in the path."""
    return path.replace("%", "%%") + ("/" if path.endswith((" ", "\\")) else "")


def time_span(value: str) -> float | None:
    """Read `90`, `1min 30s` or `infinity`."""
    if value == "infinity":
        return math.inf
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)\s*([^\s0-9]*)\s*|(.)", value)
    if not parts or any(stray or unit not in _SECONDS for _, unit, stray in parts):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit, _ in parts)


def _joined(content: str) -> Iterator[str]:
    pending: list[str] = []
    for raw in [*re.split(r"\r\n|[\r\n]", content), ""]:
        line = raw.strip()
        if line.startswith(("#", ";")):
            continue  # Even between continued lines. There are no comments at the end of one.
        if (len(raw) - len(raw.rstrip("\\"))) % 2:
            pending.append(line[:-1])
        else:
            yield " ".join([*pending, line]).strip()
            pending = []
