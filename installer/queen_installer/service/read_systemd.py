"""Read a unit and its drop-ins as systemd does."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from queen_installer.service.unit import (
    LIMIT,
    UNIT_SECTION_KEYS,
    Unit,
    command_words,
    expand,
    split,
    text_of,
)
from queen_manifests import limits
from queen_manifests.errors import quoted

_SECONDS = {
    **dict.fromkeys(("us", "usec", "\N{MICRO SIGN}s"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_OTHER_NAMES = {"TimeoutSec": "TimeoutStopSec", "StartLimitInterval": "StartLimitIntervalSec"}
_LISTS = ("After", "ExecStartPre", "RestartPreventExitStatus", "ReadWritePaths")
# systemd ignores a key in the wrong section. It takes these two in either.
_IN_BOTH = ("StartLimitInterval", "StartLimitBurst")


def parse(name: str, file: str, contents: list[bytes], drop_ins: Sequence[str] = ()) -> Unit:
    """`contents` is that of the unit, and then of each drop-in."""
    if sum(map(len, contents)) > LIMIT:
        raise ValueError(limits.too_large("it", LIMIT))
    specifiers = {"%%": "%", "%S": "/var/lib", "%t": "/run", "%N": name}
    if instance := name.partition("@")[2]:
        specifiers["%i"] = instance
    keys: dict[str, str] = {}
    variables: dict[str, str] = {}
    files: list[str] = []
    for key, text in (pair for data in contents for pair in _assignments(text_of(data))):
        value = expand(text, r"%.", specifiers)
        if key == "Environment":
            pairs = (word.partition("=") for word in split(value))
            variables = variables | {k: v for k, _, v in pairs} if value else {}
        elif key == "EnvironmentFile":
            files = [*files, value] if value else []
        elif key in _LISTS and value:
            keys[key] = f"{keys.get(key, '')} {value}".strip()
        else:
            keys[_OTHER_NAMES.get(key, key)] = value
    keys = {key: value for key, value in keys.items() if value}  # An empty value resets a key.
    if "ExecStart" not in keys:
        raise ValueError("it has neither a [Service] with ExecStart nor a [program:...] section")
    directory = keys.get("WorkingDirectory", "").removeprefix("-") or None
    command = expand(keys["ExecStart"].lstrip("-+!:"), r"\$(?:\$|\{\w*\})", {"$$": "$"})
    words, user = command_words(command), keys.get("User", "root")
    overrides = tuple(
        (_OTHER_NAMES.get(key, key), path)
        for path, data in zip(drop_ins, contents[1:], strict=False)
        for key, _ in _assignments(text_of(data))
    )
    return Unit(
        "systemd", name, file, keys, variables, words, user, directory, (*files,), overrides
    )


def time_span(text: str) -> float:
    """Read systemd's `90`, `1min 30s` or `infinity`."""
    if text == "infinity":
        return math.inf
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)\s*([^\s0-9]*)\s*|(.)", text)
    if not parts or any(stray or unit not in _SECONDS for _, unit, stray in parts):
        raise ValueError(f"{quoted(text)} is not a time span")
    return sum(float(number) * _SECONDS[unit] for number, unit, _ in parts)


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    section = ""
    for line in _joined_lines(text):
        key, equals, value = (part.strip() for part in line.partition("="))
        home = "[Unit]" if key in UNIT_SECTION_KEYS else "[Service]"
        if line.startswith("["):
            section = line
        elif equals and (section == home or (section == "[Unit]" and key in _IN_BOTH)):
            yield key, value


def _joined_lines(text: str) -> Iterator[str]:
    pending: list[str] = []
    for raw in [*re.split(r"\r\n|[\r\n]", text), ""]:
        line = raw.strip()
        if line.startswith(("#", ";")):
            continue  # Even between continued lines. There are no comments at the end of one.
        if (len(raw) - len(raw.rstrip("\\"))) % 2:
            pending.append(line[:-1])
        else:
            yield " ".join([*pending, line]).strip()
            pending = []
