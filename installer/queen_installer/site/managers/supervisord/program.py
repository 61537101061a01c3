"""One supervisord program. Only root can ask supervisord, so its files speak for it."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import suppress

from queen_installer.disk.files import exists
from queen_installer.master import holder
from queen_installer.master.holder import Holder
from queen_installer.master.timing import Timing, stop_deadline
from queen_installer.site.managers import text
from queen_installer.site.managers.command import StartCommand
from queen_installer.site.managers.interface import (
    Activity,
    Objection,
    Opened,
    Service,
    bad_signal,
    foreign,
    short_deadline,
)
from queen_installer.site.managers.supervisord import daemon_unit, files
from queen_installer.site.managers.supervisord.files import AllFiles, control
from queen_installer.site.managers.text import TRUE, UNKNOWN
from queen_installer.site.managers.tool import ManagerFailed
from queen_manifests.errors import quoted

# supervisord has no word for "never give up". Each try waits a second longer than the last.
ENDLESS_RETRIES = 1_000_000
# This many last for over five days.
_ENOUGH_RETRIES = 1000
# The pause between tries once a program has been failing for an hour or two.
_LONG_BACKOFF = 100
_SIGNAL_AGAIN_SECONDS = 3
# What a temporary master copies from the running one, and logging, restarts and the stop.
_HARMLESS_TO_LOSE = re.compile(
    r"command|directory|user|environment|umask|process_name|numprocs(_start)?|priority|serverurl"
    r"|auto(re)?start|start(secs|retries)|exitcodes|stop(signal|waitsecs)|(stop|kill)asgroup"
    r"|redirect_stderr|std(out|err)_\w+"
)
_LOGS = ("stdout_logfile", "stderr_logfile")


class Program(Service):
    manager = "supervisord"

    def __init__(
        self,
        name: str,
        file: str,
        whole: AllFiles,
        daemon: dict[str, str],
        group: str | None,
        may_control: bool,
    ) -> None:
        """`daemon` is the `[supervisord]` section, and `group` the `[group:]` that lists it."""
        self.name, self.files, self._whole, self._group = name, [file], whole, group
        self._may_control = may_control
        self.written = whole.files[file][f"program:{name}"]
        self.keys = {key: _expand(value, file, name) for key, value in self.written.items()}
        self._inherited = _expand(daemon.get("environment", ""), file, name)
        self.user = self.keys.get("user") or daemon.get("user", "root")
        words = shlex.split(text.bounded(self.keys.get("command", "")))
        self.command = StartCommand(words, self.keys.get("directory"))

        # A program is a group of processes, which Forge numbers. In a [group:] it is one of them.
        self._owner = group or name
        own = self.keys.get("process_name", name).replace(UNKNOWN, "00")
        process = name if own == name and not group else f"{self._owner}:{own}"
        self._target = process if group else f"{name}:*"
        self.start_command = shlex.join(["sudo", "supervisorctl", "restart", self._target])
        log = self.keys.get("stdout_logfile", "").replace(UNKNOWN, "00")
        self.log_file = log if os.path.isabs(log) else None
        self.log_command = shlex.join(["sudo", "supervisorctl", "tail", process])
        if not may_control and self.log_file and os.access(log, os.R_OK):
            self.log_command = shlex.join(["tail", "-n", "50", log])  # Forge has no sudo.
        update = shlex.join(["sudo", "supervisorctl", "update", self._owner])
        self.reload_steps = f"`queen supervisor pause --wait` to let jobs finish, and `{update}`"

    def variables(self) -> dict[str, str]:
        pairs = re.findall(files.PAIR, f"{self._inherited},{self.keys.get('environment', '')}")
        return {pair[0]: "".join(pair[1:]) for pair in pairs} | self.command.variables

    def opened_by_root(self) -> Iterator[Opened]:
        for key in _LOGS:
            path = self.keys.get(key, "").replace(UNKNOWN, "00")
            if path.startswith("/") and not re.fullmatch(r"/dev/(null|std(out|err)|fd/\d+)", path):
                yield Opened(self.files[0], key, path, True)

    def _unknown_keys(self) -> list[str]:
        return [f"{key}=" for key in self.keys if not _HARMLESS_TO_LOSE.fullmatch(key)]

    def unknowns(self) -> Iterator[str]:
        for key, value in self.keys.items():
            if UNKNOWN in value and key != "process_name" and "logfile" not in key:
                yield f"only supervisord can expand its {key}"

    def objections(self, timing: Timing) -> Iterator[Objection]:
        for each in self._objections(timing):
            if UNKNOWN not in self.keys.get(each.fix.partition("=")[0], ""):
                yield each._replace(fix=self._fix(each.fix))

    def _objections(self, timing: Timing) -> Iterator[Objection]:
        get = self.keys.get
        # Each worker leads its own process group, and dies with the master. So `killasgroup`
        # changes nothing for jobs, and `stopasgroup` little.
        if get("stopasgroup", "false").lower() in TRUE:
            message = "stopasgroup also signals the master's own helpers, though not its workers"
            yield Objection(None, message, "stopasgroup=false")
        if reason := bad_signal("stopsignal", get("stopsignal", "TERM")):
            yield Objection("unit.signal_mode", reason, "stopsignal=TERM")
        if get("autorestart", "unexpected").lower() not in TRUE:
            message = "autorestart is not true, but the master must come back after any exit"
            yield Objection("unit.restart", message, "autorestart=true")
        if get("autostart", "true").lower() not in TRUE:
            yield Objection("unit.restart", "it does not start at a reboot", "autostart=true")
        retries = get("startretries", "3")
        if not retries.isdecimal() or float(retries) < _ENOUGH_RETRIES:
            message = f"supervisord gives up after {quoted(retries)} failed starts"
            yield Objection("unit.gives_up", message, f"startretries={ENDLESS_RETRIES}")
        if get("numprocs", "1") != "1":
            yield Objection("unit.numprocs", "numprocs starts more than one master", "numprocs=1")
        deadline = get("stopwaitsecs", "10")
        if reason := short_deadline("stopwaitsecs", deadline, self.stop_seconds, timing):
            line = f"stopwaitsecs={stop_deadline(timing.grace[0])}"
            yield Objection("unit.deadline", reason, line)

    @property
    def stop_seconds(self) -> float | None:
        deadline = self.keys.get("stopwaitsecs", "10")
        return float(deadline) if deadline.isdecimal() else None

    def _host_objections(self, timing: Timing) -> Iterator[Objection]:
        """One bad file, be it another program's, keeps all of supervisord from starting again."""
        for file, error in self._whole.unread.items():
            if not isinstance(error, PermissionError):
                message = f"supervisord may not start again, because of {file}: {text.cause(error)}"
                yield Objection("unit.malformed", message, "Fix that file, or remove it.")
        for file, sections in self._whole.files.items():
            for key, folder in _missing_log_folders(file, sections):
                message = f"supervisord will not start again, because {folder} does not exist"
                fix = f"Make that folder again, or change {key} in {file}."
                yield Objection("unit.log", message, fix)
        if self.files[0] in files.MAIN_FILES or len(self._whole.files) > 1:
            yield from daemon_unit.objections(timing, f"Run `{self.install_command}`.")

    def why_no_next_master(self) -> Objection | None:
        restart = self.keys.get("autorestart", "unexpected").lower()
        is_expected = "0" in re.split(r"[,\s]+", self.keys.get("exitcodes", "0"))
        if restart in TRUE or (restart == "unexpected" and not is_expected):
            return None
        message = "it is not set to start a master again once the old one has exited"
        return Objection("unit.restart", message, self._fix("autorestart=true"))

    def restart_delay(self, *, was_up: bool) -> float:
        return 1 if was_up else _LONG_BACKOFF

    def makes(self, state_dir: str) -> bool:
        return False

    def _has_started(self, process: Holder) -> bool:
        own = process.environ.get("SUPERVISOR_PROCESS_NAME", "")
        is_in_group = process.environ.get("SUPERVISOR_GROUP_NAME") == self._owner
        return is_in_group and (not self._group or self._target == f"{self._owner}:{own}")

    def is_main_process(self, process: Holder) -> bool:
        """A wrapper would be the same user's, and so could be seen. supervisord may be hidden."""
        try:
            words = holder.read(f"{process.parent}/cmdline").split("\0")
        except OSError:
            return process.parent > 1
        return any(os.path.basename(word) == "supervisord" for word in words[:3])

    def _activity(self) -> Activity | None:
        if not self._may_control:
            return None
        # First, as any request also makes supervisord start again what has just exited.
        reread = control("reread", check=False)
        if "supervisor shutting down" in reread:
            return Activity("that it is stopping", is_stopped=False)
        refusal = " ".join(reread.split()).partition("CANT_REREAD: ")[2][:500] or None
        # It exits with an error for any state but RUNNING.
        found = re.match(r"\S+\s+([A-Z]+)\b(?! \()", control("status", self._target, check=False))
        state = found[1] if found else "not loaded"
        is_stopped = state in ("STOPPED", "EXITED", "FATAL", "not loaded")
        is_stale = f"{self._owner}: changed" in reread.splitlines()
        return Activity(state, is_stopped, is_stale, refusal=refusal)

    def _journal(self, since: int) -> list[str]:
        return []

    def drains_at_a_stop(self, timing: Timing) -> bool:
        """supervisord goes by the stopwaitsecs that it once read, and does not tell which."""
        return False

    def require_own_file(self) -> None:
        if self._group:
            message = f"{self.name} is in the group {self._group}, which changes only as a whole"
            raise foreign(message, "Take it out of that group")
        if len(self._whole.files[self.files[0]]) > 1:
            message = f"{self.files[0]} defines other things besides {self.name}"
            raise foreign(message, "Move that program to a file of its own")

    def restart(self, seconds: float) -> None:
        self.stop(seconds)
        # A master that fails at once is reported by the wait that follows.
        if not control("update", self.name, seconds=seconds).strip():
            control("start", self._target, check=False)

    def stop(self, seconds: float) -> None:
        """A program that supervisord has forked but not yet started misses its one SIGTERM."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(ManagerFailed):
                control("stop", self._target, seconds=_SIGNAL_AGAIN_SECONDS, check=False)
            if (activity := self._activity()) is None or activity.is_stopped:
                return
            if activity.state == "STOPPING":
                control("signal", "TERM", self._target, check=False)

    def removable_files(self) -> list[str]:
        return self.files

    def forget(self) -> None:
        control("update", self.name, check=False)

    def _fix(self, line: str) -> str:
        place = f"under [program:{self.name}] in {self.files[0]}"
        return f"Set `{line}` {place}. Then run {self.reload_steps}."


def _expand(value: str, file: str, name: str) -> str:
    known = {"%%": "%", "%(here)s": os.path.dirname(file), "%(program_name)s": name}
    return text.expand(value, r"%%|%\(\w*\)\d*\w", known)


def _missing_log_folders(file: str, sections: files.Sections) -> Iterator[tuple[str, str]]:
    for section, keys in sections.items():
        for key in _LOGS:
            folder = os.path.dirname(_expand(keys.get(key, ""), file, section.partition(":")[2]))
            if folder.startswith("/") and UNKNOWN not in folder:
                with suppress(PermissionError):
                    yield from [] if exists(f"{folder}/.") else [(key, folder)]
