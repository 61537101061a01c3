"""One systemd service."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from queen_installer.disk.files import exists
from queen_installer.gate import as_root
from queen_installer.master import holder
from queen_installer.master.holder import Holder
from queen_installer.master.timing import Timing
from queen_installer.site.managers import text, tool
from queen_installer.site.managers.command import StartCommand
from queen_installer.site.managers.interface import Activity, Objection, Opened, Service
from queen_installer.site.managers.systemd import (
    environment_files,
    opened,
    outside,
    properties,
    rules,
    shutdown,
    syntax,
)
from queen_installer.site.managers.systemd.preparation import MAKE_AS_ROOT
from queen_installer.site.managers.systemd.properties import Properties
from queen_installer.site.managers.text import UNKNOWN

MANAGED_FOLDERS = {"/run/": "RuntimeDirectory", "/var/lib/": "StateDirectory"}


class Unit(Service):
    manager = "systemd"
    reload_steps = "`sudo systemctl daemon-reload`"

    def __init__(self, name: str, files: list[str], keys: Properties) -> None:
        self.name, self.files, self.keys, self._id = name, files, keys, f"{name}.service"
        self._is_loaded = "Id" in keys
        self.user, self.group = keys.get("User", "root"), keys.get("Group")
        self._environments: dict[str, dict[str, str] | OSError | ValueError] = {}
        self.start_command = shlex.join(["sudo", "systemctl", "restart", name])
        self.log_command = shlex.join(["sudo", "journalctl", "-n", "50", "-u", name])
        dollars = r"\$(?:\$|\{\w*\})"
        words = [text.expand(word, dollars, {"$$": "$"}) for word in self._words()]
        self.command = StartCommand(words, keys.get("WorkingDirectory", "").lstrip("-!") or None)

    @classmethod
    def shown(cls, keys: Properties) -> Unit:
        files = [keys.get("FragmentPath", ""), *syntax.words(keys.get("DropInPaths", ""))]
        return cls(keys["Id"].removesuffix(".service"), list(filter(None, files)), keys)

    def _words(self) -> list[str]:
        """systemd shows a command with no quotes. Its files say where each word ends."""
        line = self.keys.get("ExecStart", "")
        if not self._is_loaded:
            return syntax.words(line.lstrip("-+!:"))
        if "queen" in line or "--artisan" in line:
            for keys in self.keys_by_file.values():
                if (
                    " ".join(words := syntax.words(keys.get("ExecStart", "").lstrip("-+!:")))
                    == line
                ):
                    return words
        return line.split()

    @cached_property
    def keys_by_file(self) -> dict[str, Properties]:
        found = self._lines_by_file.items()
        return {file: properties.of_lines(self.name, lines) for file, lines in found}

    @cached_property
    def _lines_by_file(self) -> dict[str, list[syntax.Line]]:
        found = {}
        for file in self.files:
            with suppress(OSError, ValueError):  # systemd has told us what is in force.
                found[file] = [*syntax.lines_of(text.read(file))]
        return found

    def variables(self) -> dict[str, str]:
        """A file beats `Environment=`, and `env` or `export` in the command beats both."""
        pairs = (word.partition("=") for word in syntax.words(self.keys.get("Environment", "")))
        found = {name: value for name, _, value in pairs}
        for path, _ in self._environment_files():
            if isinstance(
                read := self._read(path), dict
            ):  # Else it is an unknown, or an objection.
                found |= read
        return found | self.command.variables

    def variable_files(self) -> list[str]:
        patterns = (each.path for each in self.opened_by_root() if each.key == "EnvironmentFile")
        return [*patterns, *(path for path, _ in self._environment_files())]

    def opened_by_root(self) -> Iterator[Opened]:
        lines = (line for each in self._lines_by_file.values() for line in each)
        for key, path in opened.paths(properties.of_lines(self.name, lines)):
            files = (file for file, keys in self.keys_by_file.items() if path in keys.get(key, ""))
            yield Opened([self.files[0], *files][-1], key, path, key in opened.LOGS)

    def _unknown_keys(self) -> list[str]:
        unread = [file for file in self.files if file not in self._lines_by_file]
        lines = [line for each in self._lines_by_file.values() for line in each]
        return [
            *(f"settings in {file} that only root can read" for file in unread),
            *outside.lost(lines),
        ]

    def unknowns(self) -> Iterator[str]:
        for key in ("TimeoutStopSec", "EnvironmentFile"):
            if UNKNOWN in self.keys.get(key, ""):
                yield f"only systemd can expand its {key}"
        for path, _ in self._environment_files():
            if isinstance(self._read(path), PermissionError):
                yield f"only root can read the variables in {path}"

    def objections(self, timing: Timing) -> Iterator[Objection]:
        known = {key: value for key, value in self.keys.items() if UNKNOWN not in value}
        for each in rules.objections(known, timing):
            if UNKNOWN not in self.keys.get(each.fix.partition("=")[0], ""):
                yield each._replace(fix=self._fix(each.fix))
        for key in MANAGED_FOLDERS.values():
            is_state = "queen" in self.keys.get(key, "")
            if is_state and self.keys.get(f"{key}Mode", "0755").lstrip("0") != "700":
                message = f"{key} makes a folder with a mode that the engine refuses"
                yield Objection("unit.state_mode", message, self._fix(f"{key}Mode=0700"))
        if self.keys.get("LoadState", "loaded") != "loaded":
            fix = f"`sudo systemctl status {shlex.quote(self.name)}` says what to fix."
            yield Objection("unit.malformed", "systemd refuses one of its settings", fix)

    def objections_on_this_host(self, timing: Timing) -> Iterator[Objection]:
        for path, is_required in self._environment_files():
            error = self._read(path)
            is_optional = isinstance(error, FileNotFoundError) and not is_required
            if not (is_optional or isinstance(error, dict | PermissionError)):
                message = f"systemd cannot read the EnvironmentFile {path}: {text.cause(error)}"
                fix = f"Save it there as plain UTF-8, or take it out of {self.files[0]}."
                yield Objection("unit.environment_file", message, fix)
        yield from super().objections_on_this_host(timing)

    def _host_objections(self, timing: Timing) -> Iterator[Objection]:
        made = [f"/var/log/{name}" for name in self.keys.get("LogsDirectory", "").split()]
        for each in (each for each in self.opened_by_root() if each.is_log):
            folder = os.path.dirname(each.path)
            with suppress(PermissionError):
                if folder not in made and not exists(f"{folder}/."):
                    message = f"it will not start again, because {folder} does not exist"
                    fix = f"Make that folder again, or change {each.key} in {each.file}."
                    yield Objection("unit.log", message, fix)
        fix = f"Run `{self.install_command}`."
        if shutdown.LAST_TARGET in self.keys.get("After", "").split():
            yield Objection(None, "any unit that hangs at boot would keep the workers down", fix)
        if self._is_loaded and (found := shutdown.objection(self.name, self.keys, fix)):
            yield found

    def why_no_next_master(self) -> Objection | None:
        if line := rules.line_to_come_back(self.keys):
            message = "it does not start a master again once the old one has exited"
            return Objection("unit.restart", message, self._fix(line))
        if late := (now := self.activity()) and now.waits_for:
            message = f"its next master would wait for {late}, which has not finished starting"
            fix = f"Fix what hangs in `systemctl list-jobs`, or run `{self.install_command}`."
            return Objection("unit.restart", message, fix)
        return None

    def restart_delay(self, *, was_up: bool) -> float:
        return syntax.time_span(self.keys.get("RestartSec", "0")) or 0

    def makes(self, state_dir: str) -> bool:
        for prefix, key in MANAGED_FOLDERS.items():
            if state_dir in (prefix + name for name in self.keys.get(key, "").split()):
                return True
        before = self.keys.get("ExecStartPre", "").splitlines()
        return any(f"{MAKE_AS_ROOT} -d " in line and state_dir in line for line in before)

    def _has_started(self, process: Holder) -> bool:
        """A user's own units are below user.slice, and are another manager's."""
        with suppress(OSError):
            group = rf"(?m)^\d+:(?:name=systemd)?:(?!/user\.slice).*/{re.escape(self._id)}(/|$)"
            return bool(re.search(group, holder.read(f"{process.pid}/cgroup")))
        return False

    def is_main_process(self, process: Holder) -> bool:
        return (now := self.activity()) is not None and now.main_pid == process.pid

    def _activity(self) -> Activity:
        jobs = tool.run("systemctl", "list-jobs", "--no-legend", "--full")
        starting = set(re.findall(r"(?m)^\s*\d+\s+(\S+)\s+start\s", jobs))
        # From version 255, systemd may say of every unit that it needs a reload.
        now, unchanged = properties.show(self._id, "init.scope")
        return Activity(
            f"{now['ActiveState']} ({now['SubState']})",
            is_stopped=now["ActiveState"] in ("inactive", "failed"),
            is_stale=(now["NeedDaemonReload"], unchanged["NeedDaemonReload"]) == ("yes", "no"),
            is_enabled=now.get("UnitFileState") in ("enabled", "generated") or "WantedBy" in now,
            main_pid=int(now.get("MainPID", 0)),
            waits_for=min(starting & {*self.keys.get("After", "").split()}, default=None),
        )

    def _journal(self, since: int) -> list[str]:
        options = ("--quiet", "--output=cat", "--lines=10", f"--since=@{since}")
        return tool.run("journalctl", *options, f"--unit={self._id}", check=False).splitlines()

    def drains_at_a_stop(self, timing: Timing) -> bool:
        return not any(rules.of_the_stop(self.keys, timing))

    def require_own_file(self) -> None:
        """A new file in /etc takes the place of a package's unit, or of a template."""

    def restart(self, seconds: float) -> None:
        tool.run("systemctl", "restart", "--", self._id, seconds=seconds)

    def stop(self, seconds: float) -> None:
        companion = shutdown.companion_of(self.name)
        tool.run("systemctl", "disable", "--now", "--", self._id, seconds=seconds)
        tool.run("systemctl", "stop", "--", companion, check=False)
        # A failed unit would outlive its file, and keep the host "degraded".
        tool.run("systemctl", "reset-failed", "--", self._id, companion, check=False)

    def removable_files(self) -> list[str]:
        return [shutdown.companion_file(self.name), f"{shutdown.FOLDER}/{self._id}"]

    def forget(self) -> None:
        tool.run("systemctl", "daemon-reload")

    def _read(self, path: str) -> dict[str, str] | OSError | ValueError:
        """Read an EnvironmentFile once. Root leaves one that others chose to the workers' user."""
        if path not in self._environments:
            if not as_root.may_believe(path, *self.files):
                return PermissionError()
            try:
                self._environments[path] = environment_files.read(path)
            except (OSError, ValueError) as error:
                self._environments[path] = error
        return self._environments[path]

    def _environment_files(self) -> list[tuple[str, bool]]:
        """Return each, and whether it must exist."""
        known = [
            each
            for each in self.keys.get("EnvironmentFile", "").splitlines()
            if UNKNOWN not in each
        ]
        return [found for pattern in known for found in environment_files.expand(pattern)]

    def _fix(self, line: str) -> str:
        key = line.partition("=")[0]
        setters = [file for file, keys in self.keys_by_file.items() if key in keys]
        file = [*self.files[:1], *setters][-1]
        section = "[Unit]" if key in properties.UNIT_SECTION else "[Service]"
        return f"Set `{line}` under {section} in {file}. Then run {self.reload_steps}."
