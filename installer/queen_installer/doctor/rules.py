"""Whether a definition lets every job finish at a stop, and always brings the master back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from queen_installer.master.timing import Timing
from queen_installer.service.plan import stop_deadline
from queen_installer.service.read_systemd import time_span
from queen_installer.service.supervisord import ENDLESS_RETRIES
from queen_installer.service.unit import TRUE, UNKNOWN, Unit
from queen_manifests.codes import Code
from queen_manifests.errors import quoted

_DRAINING_SIGNALS = ("TERM", "INT", "HUP", "15", "2", "1")
# With a second more between each two tries, this many last for over five days.
_ENOUGH_RETRIES = 1000


class Fault(NamedTuple):
    # With no code it is only worth a note.
    code: Code | None
    message: str
    # The line that mends it.
    line: str


def faults(unit: Unit, timing: Timing, given_grace: int | None) -> Iterator[Fault]:
    keys = {key: value for key, value in unit.keys.items() if UNKNOWN not in value}
    yield from _systemd(keys, timing) if unit.manager == "systemd" else _supervisord(keys)
    key, default = ("TimeoutStopSec", "90") if unit.manager == "systemd" else ("stopwaitsecs", "10")
    text, (grace, origin) = unit.keys.get(key, default), timing.grace(given_grace)
    line = f"{key}={stop_deadline(grace)}"
    try:
        # To systemd, 0 means no limit.
        seconds = (time_span(text) or math.inf) if unit.manager == "systemd" else int(text)
    except ValueError:
        if UNKNOWN not in text:
            yield Fault("unit.deadline", f"{key} is {quoted(text)}, which is not a time", line)
        return
    if seconds <= grace:
        message = f"{key} is {text}, not above shutdown_grace {grace} ({origin})"
        yield Fault("unit.deadline", f"{message}, so a stop kills jobs midway", line)


def _systemd(keys: dict[str, str], timing: Timing) -> Iterator[Fault]:
    if (mode := keys.get("KillMode", "control-group")) != "mixed":
        effect = "SIGTERM also reaches the programs that jobs are running"
        if mode in ("process", "none"):
            effect = "programs that jobs have started outlive the service"
        yield Fault(
            "unit.signal_mode", f"KillMode is {quoted(mode)}, so {effect}", "KillMode=mixed"
        )
    yield from _signal("KillSignal", keys)
    if keys.get("SendSIGHUP", "no").lower() in TRUE:
        message = "SendSIGHUP sends the master a second signal"
        yield Fault("unit.signal_mode", message, "SendSIGHUP=no")
    if (kind := keys.get("Type", "simple")) not in ("simple", "exec", "idle"):
        message = f"Type is {quoted(kind)}, which the master never satisfies"
        yield Fault("unit.type", message, "Type=exec")
    if keys.get("WatchdogSec", "0") not in ("0", "infinity"):
        yield Fault("unit.type", "WatchdogSec kills a master that sends no pings", "WatchdogSec=0")
    if (restart := keys.get("Restart", "no")) != "always":
        message = f"Restart is {quoted(restart)}, but the master must come back after any exit"
        yield Fault("unit.restart", message, "Restart=always")
    if "RestartPreventExitStatus" in keys:
        message = "RestartPreventExitStatus leaves the master down after some exits"
        yield Fault("unit.restart", message, "RestartPreventExitStatus=")
    if _hits_start_limit(keys):
        message = "systemd gives up after a few failed starts, and stays so once all is well again"
        yield Fault("unit.gives_up", message, "StartLimitIntervalSec=0")
    if {*keys.get("After", "").split()} <= {"network.target", "network-online.target"}:
        message = "at a shutdown, a database on this host can stop before the jobs that use it"
        yield Fault(None, message, "After=multi-user.target")
    if "TasksMax" in keys and timing.process_limit is not None:
        yield from _tasks(keys["TasksMax"], timing.process_limit)


def _hits_start_limit(keys: dict[str, str]) -> bool:
    try:
        interval = time_span(keys.get("StartLimitIntervalSec", "10"))
        burst, pause = (
            int(keys.get("StartLimitBurst", "5")),
            time_span(keys.get("RestartSec", "0.1")),
        )
    except ValueError:
        return True  # systemd then keeps its defaults.
    return burst > 0 and burst * pause < interval


def _supervisord(keys: dict[str, str]) -> Iterator[Fault]:
    # Each worker leads its own process group, and dies with the master. So `killasgroup` changes
    # nothing for jobs, and `stopasgroup` little.
    if keys.get("stopasgroup", "false").lower() in TRUE:
        message = "stopasgroup also signals the master's own helpers, though not its workers"
        yield Fault(None, message, "stopasgroup=false")
    yield from _signal("stopsignal", keys)
    if keys.get("autorestart", "unexpected").lower() not in TRUE:
        message = "autorestart is not true, but the master must come back after any exit"
        yield Fault("unit.restart", message, "autorestart=true")
    if keys.get("autostart", "true").lower() not in TRUE:
        yield Fault("unit.restart", "it does not start at a reboot", "autostart=true")
    retries = keys.get("startretries", "3")
    if not retries.isdecimal() or float(retries) < _ENOUGH_RETRIES:
        message = f"supervisord gives up after {quoted(retries)} failed starts, and stays so"
        yield Fault("unit.gives_up", message, f"startretries={ENDLESS_RETRIES}")
    if keys.get("numprocs", "1") != "1":
        yield Fault("unit.numprocs", "numprocs starts more than the one master", "numprocs=1")


def _signal(key: str, keys: dict[str, str]) -> Iterator[Fault]:
    if (name := keys.get(key, "TERM")).upper().removeprefix("SIG") not in _DRAINING_SIGNALS:
        message = f"{key} is {quoted(name)}, at which the master does not let jobs finish"
        yield Fault("unit.signal_mode", message, f"{key}=TERM")


def _tasks(text: str, process_limit: int) -> Iterator[Fault]:
    """`process_limit` counts neither the master nor what jobs start."""
    try:
        tasks = float(text[:-1]) * _kernel_tasks() / 100 if text.endswith("%") else float(text)
    except (ValueError, OSError):
        tasks = 0
    if not tasks > process_limit + 1:
        message = f"TasksMax is {quoted(text)}, with no room above process_limit {process_limit}"
        yield Fault("unit.tasks", message, "TasksMax=infinity")


def _kernel_tasks() -> int:
    names = ("pid_max", "threads-max")
    return min(int(Path("/proc/sys/kernel", name).read_text()) for name in names)
