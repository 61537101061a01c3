"""A service's definition as its manager reads it: a systemd unit or a supervisord program."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from itertools import pairwise
from typing import Literal, NamedTuple

from queen_installer.service import environment_files
from queen_manifests import limits
from queen_manifests.receipt import BINARY_NAME

Manager = Literal["systemd", "supervisord"]
LIMIT = 256 * limits.KIB
LINE_LIMIT = 16 * limits.KIB
# Stands for a specifier or variable that only the service manager can expand.
UNKNOWN = "\0"
# What systemd gives a service. It is also supervisord's own, where systemd starts that.
SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
UNIT_SECTION_KEYS = ("After", "StartLimitIntervalSec")
_LAUNCHER_NAMES = (BINARY_NAME, f"{BINARY_NAME}-launcher")
_BEFORE, _AFTER = ("-IS", "--", "-c", "-ec", "-lc"), ("", "--php", "--artisan", "--config", "|")
TRUE = ("true", "yes", "on", "1")


class Unit(NamedTuple):
    manager: Manager
    name: str
    file: str
    keys: dict[str, str]
    variables: dict[str, str]
    words: list[str]  # the command, with a shell's script split up too
    user: str
    directory: str | None
    environment_files: tuple[str, ...] = ()
    # Each key that a drop-in sets last, with that file.
    overrides: tuple[tuple[str, str], ...] = ()
    # The supervisord [group:] that lists it.
    group: str | None = None

    @property
    def runs_a_master(self) -> bool:
        """`artisan queen:supervise` is Queen's master in PHP, which uses the same state."""
        return self._launcher_word is not None or "queen:supervise" in self.words

    @property
    def app(self) -> str | None:
        """As written, so it may lead through `current`."""
        named = (word for word in self.words if os.path.basename(word) == "artisan")
        artisan = self._path(self._after("--artisan") or next(named, "artisan"))
        return os.path.dirname(artisan) if artisan and artisan != "/artisan" else None

    @property
    def launcher(self) -> str | None:
        """A path, or a bare name to look up on the service's PATH."""
        word = self._launcher_word
        return self._path(word) if word and "/" in word else word

    @property
    def php(self) -> str | None:
        word = self._after("--php")
        if word and "/" in word:
            return self._path(word)
        return None if word and UNKNOWN in word else word

    @property
    def own_environment(self) -> dict[str, str]:
        """A file beats `Environment=`, and `env` or `export` in the command beats both."""
        found = dict(self.variables)
        for path, _ in self.environment_paths:
            with suppress(OSError, ValueError):  # Doctor names such a file.
                found |= environment_files.read(path)
        pairs = (re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word) for word in self.words)
        return found | {pair[1]: pair[2] for pair in pairs if pair}

    @property
    def environment(self) -> dict[str, str]:
        """What the master starts with, as far as it can be known. None of it is the caller's."""
        known = {name: v for name, v in self.own_environment.items() if UNKNOWN not in v}
        return {"PATH": SERVICE_PATH, **known}

    @property
    def environment_paths(self) -> list[tuple[str, bool]]:
        """Return each `EnvironmentFile=`, and whether it must exist."""
        known = [pattern for pattern in self.environment_files if UNKNOWN not in pattern]
        return [found for pattern in known for found in environment_files.expand(pattern)]

    @property
    def reload(self) -> str:
        """How to apply an edit. supervisord restarts the program, within its old deadline."""
        if self.manager == "systemd":
            return "`sudo systemctl daemon-reload`"
        update = shlex.join(["sudo", "supervisorctl", "update", self.group or self.name])
        return f"`queen supervisor pause --wait` to let jobs finish, and `{update}`"

    def fix(self, line: str) -> str:
        section = f"[program:{self.name}]"
        if self.manager == "systemd":
            section = "[Unit]" if line.partition("=")[0] in UNIT_SECTION_KEYS else "[Service]"
        file = dict(self.overrides).get(line.partition("=")[0], self.file)
        return f"Set `{line}` under {section} in {file}. Then run {self.reload}."

    @property
    def restart_line(self) -> str | None:
        """Return the line that it lacks to come back after `terminate`, which exits with 0."""
        if self.manager == "supervisord":
            restart = self.keys.get("autorestart", "unexpected").lower()
            is_expected = "0" in re.split(r"[,\s]+", self.keys.get("exitcodes", "0"))
            comes_back = restart in TRUE or (restart == "unexpected" and not is_expected)
            return None if comes_back or UNKNOWN in restart else "autorestart=true"
        if {"0", "SUCCESS"} & {*self.keys.get("RestartPreventExitStatus", "").split()}:
            return "RestartPreventExitStatus="
        return None if self.keys.get("Restart") in ("always", "on-success") else "Restart=always"

    def has_started(self, pid: int, environ: dict[str, str]) -> bool:
        """Tell by the process alone, for a user whom the manager does not answer."""
        if self.manager == "supervisord":
            return environ.get("SUPERVISOR_GROUP_NAME") == (self.group or self.name)
        with suppress(OSError), open(f"/proc/{pid}/cgroup", "rb") as file:
            return os.fsencode(f"/{self.name}.service\n") in file.read()
        return False

    @property
    def _launcher_word(self) -> str | None:
        """Options alone say nothing: many programs in an app's folder take `--config`."""
        words = self.words
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            is_argument = before == "cd" or (before.startswith("-") and before not in _BEFORE)
            is_named = os.path.basename(word) in _LAUNCHER_NAMES and not re.match(r"\w+=", word)
            if is_named and not is_argument and (after in _AFTER or ">" in after):
                return word
        # What `queen service --launcher` writes.
        is_ours = words[-4::2] == ["--php", "--artisan"] and words[-1].endswith("/artisan")
        return words[-5] if is_ours and len(words) > 4 else None

    def _after(self, word: str) -> str | None:
        return dict(pairwise(self.words)).get(word)

    def _path(self, word: str) -> str | None:
        path = os.path.join(self.directory or "/", self._after("cd") or "", word)
        return None if UNKNOWN in path else os.path.normpath(path)


def text_of(data: bytes) -> str:
    """Here and in both readers, each fault is a ValueError."""
    if len(data) > LIMIT:
        raise ValueError(limits.too_large("it", LIMIT))
    if b"\0" in data:
        raise ValueError("it holds NUL bytes, as UTF-16 does")
    return data.decode("utf-8-sig")


def expand(text: str, pattern: str, known: dict[str, str]) -> str:
    return re.sub(pattern, lambda match: known.get(match[0], UNKNOWN), text)


def command_words(line: str) -> list[str]:
    words = split(line)
    if (at := script_index(words)) is not None:
        words[at : at + 1] = split(words[at])
    return words


def script_index(words: list[str]) -> int | None:
    """Return where the script of `sh -c SCRIPT` begins, if the command is that."""
    for at, (shell, flag) in enumerate(pairwise(words[:-1])):
        is_shell = os.path.basename(shell) in ("sh", "bash", "dash")
        if is_shell and re.fullmatch("-[a-z]{0,9}c", flag):
            return at + 2
    return None


def split(line: str) -> list[str]:
    if len(line) > LINE_LIMIT:
        raise ValueError(limits.too_large("a line", LINE_LIMIT))
    return shlex.split(line)
