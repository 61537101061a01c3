"""Read a systemd unit or a supervisord file as its manager does, defaults included.

Each fault is a ValueError that names the line or the key.
"""

from __future__ import annotations

import configparser
import math
import re
import shlex
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from queen_manifests import limits
from queen_manifests.errors import quoted

LIMIT = 256 * limits.KIB
# Stands for a specifier or variable that only the service manager can expand.
UNKNOWN = "\0"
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
_PAIR = r"""\b(\w+)=(?:"([^"]*)"|'([^']*)'|([^,\s]*))"""


class Unit(NamedTuple):
    manager: Literal["systemd", "supervisord"]
    name: str
    keys: dict[str, str]
    environment: dict[str, str]
    words: list[str]  # the command, with a shell's script split up too
    user: str
    directory: str | None
    environment_files: tuple[str, ...] = ()


def parse(files: list[bytes], folder: str) -> list[Unit]:
    """`files` is the unit, then its drop-ins. A supervisord file may hold several programs."""
    if sum(map(len, files)) > LIMIT:
        raise ValueError(limits.too_large("it", LIMIT))
    if any(b"\0" in data for data in files):
        raise ValueError("it holds NUL bytes, as UTF-16 does")
    texts = [data.decode("utf-8-sig") for data in files]
    if re.search(r"^[ \t]*\[program:", texts[0], re.MULTILINE):
        return _supervisord(texts[0], folder)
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
    files: list[str] = []
    for text in texts:
        section = ""
        for line in _joined_lines(text):
            key, equals, value = (part.strip() for part in line.partition("="))
            value = _expand(value, r"%.", {"%%": "%", "%S": "/var/lib", "%t": "/run"})
            if line.startswith("["):
                section = line
            elif section != "[Service]" or not equals:
                continue
            elif key == "Environment":
                if not value:
                    environment.clear()
                for word in _words(value):
                    name, _, content = word.partition("=")
                    environment[name] = content
            elif key == "EnvironmentFile":
                if value:
                    files.append(value)
                else:
                    files.clear()
            else:
                key = "TimeoutStopSec" if key == "TimeoutSec" else key
                is_list = key in ("RestartPreventExitStatus", "ExecStartPre") and value
                keys[key] = f"{keys.get(key, '')} {value}".strip() if is_list else value
    keys = {key: value for key, value in keys.items() if value}  # An empty value resets a key.
    if "ExecStart" not in keys:
        raise ValueError("it has neither a [Service] with ExecStart nor a [program:...] section")
    directory = keys.get("WorkingDirectory", "").removeprefix("-") or None
    command = _expand(keys["ExecStart"].lstrip("-+!:"), r"\$(?:\$|\{\w*\})", {"$$": "$"})
    words, user = _command(command), keys.get("User", "root")
    return Unit("systemd", "[Service]", keys, environment, words, user, directory, tuple(files))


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


def _supervisord(text: str, folder: str) -> list[Unit]:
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
    launches = re.compile(r"queen-supervisor|queen:supervisor")
    ours = [name for name in sections if launches.search(ini[name].get("command", ""))]
    if not ours and len(sections) != 1:
        raise ValueError("none of its programs runs queen-supervisor")
    units = []
    for name in ours or sections:
        known = {"%%": "%", "%(here)s": folder}
        keys = {k: _expand(value, r"%%|%\(\w*\)\d*\w", known) for k, value in ini[name].items()}
        pairs = re.findall(_PAIR, keys.get("environment", ""))
        environment = {pair[0]: "".join(pair[1:]) for pair in pairs}
        words = _command(keys.get("command", ""))
        user = keys.get("user") or ini.get("supervisord", "user", fallback="root")
        directory = keys.get("directory")
        units.append(Unit("supervisord", f"[{name}]", keys, environment, words, user, directory))
    return units


def _expand(text: str, pattern: str, known: dict[str, str]) -> str:
    return re.sub(pattern, lambda match: known.get(match[0], UNKNOWN), text)


def _command(line: str) -> list[str]:
    words = _words(line)
    if (at := script_index(words)) is not None:
        words[at : at + 1] = _words(words[at])
    return words


def script_index(words: list[str]) -> int | None:
    """Return where the script of `sh -c SCRIPT` begins, if the command is that."""
    for at, (shell, flag) in enumerate(pairwise(words[:-1])):
        if shell.rpartition("/")[2] in ("sh", "bash", "dash") and re.fullmatch(
            "-[a-z]{0,9}c", flag
        ):
            return at + 2
    return None


def _words(line: str) -> list[str]:
    if len(line) > _LINE_LIMIT:
        raise ValueError(limits.too_large("a line", _LINE_LIMIT))
    return shlex.split(line)
