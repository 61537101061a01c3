"""Whether a unit lets every job finish at a stop, and always brings the master back."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

from queen_installer.master.timing import Timing, stop_deadline
from queen_installer.site.managers.interface import Objection, bad_signal, short_deadline
from queen_installer.site.managers.systemd.properties import Properties
from queen_installer.site.managers.systemd.syntax import time_span
from queen_installer.site.managers.text import TRUE
from queen_manifests.errors import quoted


def objections(keys: Properties, timing: Timing) -> Iterator[Objection]:
    """The fix of each is the line that mends it."""
    yield from of_the_stop(keys, timing)
    if (kind := keys.get("Type", "simple")) not in ("simple", "exec", "idle"):
        message = f"Type is {quoted(kind)}, so systemd would wait for the master for ever"
        yield Objection("unit.type", message, "Type=exec")
    if keys.get("WatchdogSec", "0") not in ("0", "infinity"):
        yield Objection(
            "unit.type",
            "WatchdogSec kills the master, which sends no watchdog pings",
            "WatchdogSec=0",
        )
    if (restart := keys.get("Restart", "no")) != "always":
        message = f"Restart is {quoted(restart)}, but the master must come back after any exit"
        yield Objection("unit.restart", message, "Restart=always")
    if "RestartPreventExitStatus" in keys:
        message = "RestartPreventExitStatus leaves the master down after some exits"
        yield Objection("unit.restart", message, "RestartPreventExitStatus=")
    if _hits_start_limit(keys):
        message = "systemd gives up after a few failed starts, and never tries again"
        yield Objection("unit.gives_up", message, "StartLimitIntervalSec=0")
    limit, tasks = timing.process_limit, keys.get("TasksMax")
    # `process_limit` counts neither the master nor what jobs start.
    if tasks and limit is not None and not _tasks(tasks) > limit + 1:
        message = f"TasksMax is {quoted(tasks)}, with no room above process_limit {limit}"
        yield Objection("unit.tasks", message, "TasksMax=infinity")


def of_the_stop(keys: Properties, timing: Timing) -> Iterator[Objection]:
    if (mode := keys.get("KillMode", "control-group")) != "mixed":
        effect = "SIGTERM also reaches the programs that jobs are running"
        if mode in ("process", "none"):
            effect = "programs that jobs have started outlive the service"
        yield Objection(
            "unit.signal_mode", f"KillMode is {quoted(mode)}, so {effect}", "KillMode=mixed"
        )
    if message := bad_signal("KillSignal", keys.get("KillSignal", "TERM")):
        yield Objection("unit.signal_mode", message, "KillSignal=TERM")
    if keys.get("SendSIGHUP", "no").lower() in TRUE:
        yield Objection("unit.signal_mode", "SendSIGHUP signals the master twice", "SendSIGHUP=no")
    if message := short_stop(keys, timing):
        yield Objection(
            "unit.deadline", message, f"TimeoutStopSec={stop_deadline(timing.grace[0])}"
        )


def short_stop(keys: Properties, timing: Timing) -> str | None:
    seconds = time_span(text := keys.get("TimeoutStopSec", "90"))
    return short_deadline("TimeoutStopSec", text, math.inf if seconds == 0 else seconds, timing)


def line_to_come_back(keys: Properties) -> str | None:
    """Return the line that it lacks to start again after `terminate`, which exits with 0."""
    if {"0", "SUCCESS"} & {*keys.get("RestartPreventExitStatus", "").split()}:
        return "RestartPreventExitStatus="
    return None if keys.get("Restart") in ("always", "on-success") else "Restart=always"


def _hits_start_limit(keys: Properties) -> bool:
    interval = time_span(keys.get("StartLimitIntervalSec", "10"))
    burst, pause = keys.get("StartLimitBurst", "5"), time_span(keys.get("RestartSec", "0.1"))
    if interval is None or pause is None or not burst.isdecimal():
        return True  # systemd then keeps its defaults.
    return float(burst) > 0 and float(burst) * pause < interval


def _tasks(text: str) -> float:
    try:
        if not text.endswith("%"):
            return float(text)
        names = ("pid_max", "threads-max")
        most = min(int(Path("/proc/sys/kernel", name).read_text()) for name in names)
        return float(text[:-1]) * most / 100
    except (ValueError, OSError):
        return 0
