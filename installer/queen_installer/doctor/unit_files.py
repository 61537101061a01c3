"""Read a systemd unit or a supervisord file as its manager does, defaults included.

Each fault is a ValueError that names the line or the key.
"""

from __future__ import annotations

import configparser
import math
import re
import shlex
from collections.abc import Iterator
from typing import Literal, NamedTuple

from queen_manifests import limits
from queen_manifests.errors import quoted

LIMIT = 256 * limits.KIB
_SECONDS = {
    **dict.fromkeys(("us", "usec", "\N{MICRO SIGN}s"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_LINE_LIMIT = 16 * limits.KIB
_MAX_LINES = 4096


class Unit(NamedTuple):
    manager: Literal["systemd", "supervisord"]
    name: str
    keys: dict[str, str]
    environment: dict[str, str]
    command: str
    user: str | None
    directory: str | None


def parse(files: list[bytes]) -> list[Unit]:
    """`files` is the unit, then its drop-ins. A supervisord file may hold several programs."""
    if sum(map(len, files)) > LIMIT:
        raise ValueError(limits.too_large("it", LIMIT))
    texts = [data.decode("utf-8-sig") for data in files]
    if re.search(r"^[ \t]*\[program:", texts[0], re.MULTILINE):
        return _supervisord(texts[0])
    return [_systemd(texts)]


def time_span(text: str) -> float:
    """Read systemd's `90`, `1min 30s` or `infinity`. For a timeout, 0 also means none."""
    if text == "infinity":
        return math.inf
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)\s*([^\s0-9]*)\s*|(.)", text)
    if not parts or any(stray or unit not in _SECONDS for _, unit, stray in parts):
        raise ValueError(f"{quoted(text)} is not a time span")
    return sum(float(number) * _SECONDS[unit] for number, unit, _ in parts) or math.inf


def _systemd(texts: list[str]) -> Unit:
    keys: dict[str, str] = {}
    environment: dict[str, str] = {}
    for text in texts:
        section = ""
        for line in _joined_lines(text):
            key, equals, value = (part.strip() for part in line.partition("="))
            if line.startswith("["):
                section = line
            elif section != "[Service]" or not equals:
                continue
            elif key == "Environment":
                if not value:
                    environment.clear()
                for word in _words(value.replace("%%", "%")):
                    name, _, content = word.partition("=")
                    environment[name] = content
            else:
                key = "TimeoutStopSec" if key == "TimeoutSec" else key
                is_list = key in ("RestartPreventExitStatus", "ExecStartPre") and value
                keys[key] = f"{keys.get(key, '')} {value}".strip() if is_list else value
    keys = {key: value for key, value in keys.items() if value}  # An empty value resets a key.
    if "ExecStart" not in keys:
        raise ValueError("it has neither a [Service] with ExecStart nor a [program:...] section")
    directory = keys.get("WorkingDirectory", "").removeprefix("-").replace("%%", "%")
    user = keys.get("User", "root")
    return Unit(
        "systemd", "[Service]", keys, environment, keys["ExecStart"], user, directory or None
    )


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


def _supervisord(text: str) -> list[Unit]:
    ini = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"), strict=False)
    # configparser takes quadratic time over bad lines and over runs of white space.
    if text.count("\n") > _MAX_LINES or re.search(r"[^\S\n]{256}", text):
        raise ValueError(f"it has more than {_MAX_LINES} lines, or 256 spaces in a row")
    try:
        ini.read_string(text)
    except (configparser.Error, AttributeError) as error:
        # Not its message, which quotes a line that may hold a secret.
        raise ValueError(f"supervisord could not read it ({type(error).__name__})") from None
    sections = [name for name in ini.sections() if name.startswith("program:")]
    ours = [name for name in sections if "queen" in ini[name].get("command", "")]
    if not ours and len(sections) != 1:
        raise ValueError("none of its programs has `queen` in its command")
    units = []
    for name in ours or sections:
        keys = {key: value.replace("%%", "%") for key, value in ini[name].items()}
        pairs = re.findall(
            r"""\b(\w+)=(?:"([^"]*)"|'([^']*)'|([^,\s]*))""", keys.get("environment", "")
        )
        environment = {pair[0]: "".join(pair[1:]) for pair in pairs}
        command, user, directory = keys.get("command", ""), keys.get("user"), keys.get("directory")
        units.append(Unit("supervisord", f"[{name}]", keys, environment, command, user, directory))
    return units


def _words(line: str) -> list[str]:
    if len(line) > _LINE_LIMIT:
        raise ValueError(limits.too_large("a line", _LINE_LIMIT))
    return shlex.split(line)
