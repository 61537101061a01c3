"""Tell systemd or supervisord what to do with one service, and ask how it is doing."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

from queen_installer.service import installed
from queen_installer.service.unit import SERVICE_PATH, UNKNOWN, Manager
from queen_installer.system import verbose
from queen_manifests.errors import Unavailable

SECONDS = 60


class ManagerFailed(Unavailable):
    """The service manager is not there, or has refused."""


class Running(NamedTuple):
    # In the manager's own words.
    state: str
    pid: int | None
    # Its file has changed since the manager read it.
    is_stale: bool

    def has(self, pid: object) -> bool:
        """Is that process the service's? A hand-written one may start the master from a shell."""
        with suppress(OSError), open(f"/proc/{self.pid}/task/{self.pid}/children", "rb") as file:
            if str(pid).encode() in file.read().split():
                return True
        return self.pid is not None and pid == self.pid


class Systemd:
    def __init__(self, name: str) -> None:
        self.name, self._unit = name, f"{name}.service"
        self.log_command = shlex.join(["sudo", "journalctl", "-n", "50", "-u", name])
        self.start_command = shlex.join(["sudo", "systemctl", "restart", name])

    def file(self) -> str:
        return f"{installed.SYSTEMD_FOLDERS[0]}/{self._unit}"

    def look(self) -> Running:
        keys = "MainPID,ActiveState,SubState,NeedDaemonReload"
        lines = _run(["systemctl", "show", "-p", keys, self._unit]).splitlines()
        found = {key: value for key, _, value in (line.partition("=") for line in lines)}
        if "MainPID" not in found:  # In a chroot it succeeds and says nothing.
            raise ManagerFailed("service.manager", "systemd is not running here", _OTHER)
        state = f"{found['ActiveState']} ({found['SubState']})"
        return Running(state, int(found["MainPID"]) or None, found["NeedDaemonReload"] == "yes")

    def enable(self) -> None:
        _run(["systemctl", "enable", self._unit])

    def restart(self, seconds: float) -> None:
        _run(["systemctl", "daemon-reload"])
        # The unit waits for the end of the boot, and a provisioning script may be part of that.
        _run(["systemctl", "restart", "--job-mode=ignore-dependencies", self._unit], seconds)

    def stop(self, seconds: float) -> None:
        _run(["systemctl", "stop", self._unit], seconds)
        _run(["systemctl", "disable", self._unit])

    def forget(self) -> None:
        _run(["systemctl", "daemon-reload"])


class Supervisord:
    def __init__(self, name: str) -> None:
        # A program is a group of processes, which Forge numbers. In a [group:] it is one of them.
        self.name, self._owner, self._group, process = name, name, f"{name}:*", name
        for unit in installed.supervisord_programs():
            if unit.name == name:
                self._owner = unit.group or name
                own = unit.keys.get("process_name", name).replace(UNKNOWN, "00")
                process = name if own == name and not unit.group else f"{self._owner}:{own}"
                self._group = process if unit.group else self._group
        self.log_command = shlex.join(["sudo", "supervisorctl", "tail", process])
        self.start_command = shlex.join(["sudo", "supervisorctl", "restart", self._group])

    def file(self) -> str:
        """Debian includes conf.d/*.conf, and Red Hat supervisord.d/*.ini."""
        main, patterns, _ = self._config()
        for pattern in patterns:
            if found := re.fullmatch(r"([^*?\[]*/)\*([^*?\[/]*)", pattern):
                return f"{found[1]}{self.name}{found[2]}"
        message = f"{main} includes no folder of programs"
        hint = "Give it an [include] section such as `files = conf.d/*.conf`."
        raise ManagerFailed("service.manager", message, hint)

    def look(self) -> Running:
        is_stale = f"{self._owner}: changed" in self._ctl("reread").splitlines()
        # Both exit with an error for any state but RUNNING, and only that one shows its PID.
        status = self._ctl("status", self._group, check=False)
        if not (found := re.match(r"(\S+)\s+([A-Z]+)\b(?! \()\s*(?:pid (\d+))?", status)):
            return Running("not loaded", None, is_stale)
        process, state, pid = found.groups("")
        if state in ("STARTING", "STOPPING"):
            pid = self._ctl("pid", process, check=False).strip()
        return Running(state, (int(pid) or None) if pid.isdecimal() else None, is_stale)

    def enable(self) -> None:
        """A program's own `autostart` does that."""

    def restart(self, seconds: float) -> None:
        # A master that fails at once is reported by the wait that follows.
        if not self._ctl("update", self.name, seconds=seconds).strip():
            self._ctl("restart", self._group, seconds=seconds, check=False)

    def stop(self, seconds: float) -> None:
        self._ctl("stop", self._group, seconds=seconds, check=False)

    def forget(self) -> None:
        self._ctl("update", self.name, check=False)

    def _config(self) -> tuple[str, list[str], dict[str, str]]:
        if config := installed.supervisord_config():
            return config
        message = f"supervisord has no configuration at {' or '.join(installed.SUPERVISORD_FILES)}"
        raise ManagerFailed("service.manager", message, _OTHER)

    def _ctl(self, *words: str, seconds: float = SECONDS, check: bool = True) -> str:
        """Without -c, it would take a supervisord.conf in the working directory."""
        return _run(["supervisorctl", "-c", self._config()[0], *words], seconds, check)


_OTHER = "Install and start it, or use the other of `queen service systemd` and `supervisord`."


def manager_of(manager: Manager, name: str) -> Systemd | Supervisord:
    return Systemd(name) if manager == "systemd" else Supervisord(name)


def _run(command: list[str], seconds: float = SECONDS, check: bool = True) -> str:
    line = shlex.join(command)
    if not (program := shutil.which(command[0], path=SERVICE_PATH)):
        raise ManagerFailed("service.manager", f"this host has no {command[0]}", _OTHER)
    verbose.say(f"running {line}")
    try:
        done = subprocess.run(
            [program, *command[1:]],
            cwd="/",
            env={"PATH": SERVICE_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        message = f"`{line}` did not end within {seconds:g} s"
        raise ManagerFailed("service.manager", message, "Run it yourself to see why.") from None
    if check and done.returncode:
        said = " ".join(os.fsdecode(done.stdout + done.stderr).split())[:500]
        hint = "See that the service manager is running, and mend what it says."
        raise ManagerFailed("service.manager", f"`{line}` failed: {said}", hint)
    return os.fsdecode(done.stdout)
