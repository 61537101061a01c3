"""Whether a stop lets every job finish, and whether the master comes back."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from queen_installer.doctor.findings import Findings
from queen_installer.doctor.unit_files import UNKNOWN, Unit, script_index, time_span
from queen_installer.master.timing import STOP_MARGIN, Timing, task_limit
from queen_manifests.codes import Code
from queen_manifests.errors import quoted

# A code, what is wrong, and the fix.
Fault = tuple[Code, str, str]

_DRAINING_SIGNALS = ("TERM", "INT", "HUP", "15", "2", "1")
_TRUE = ("true", "yes", "on", "1")
_SYSTEMD_DEADLINE, _SUPERVISORD_DEADLINE = "90", "10"


def check_timing(findings: Findings, timing: Timing, given_grace: int | None) -> None:
    grace, origin = timing.grace(given_grace)
    if not timing.pools:
        findings.skipped("timing", "the pools' timeouts: start the master once, or pass --config")
        return
    for name, timeout, retry_after in timing.pools:
        pool = f"pool {quoted(name)} has timeout {timeout}"
        if timeout is None or retry_after is None:
            findings.skipped("timing", f"pool {quoted(name)} lacks its timeout or retry_after")
        elif timeout >= retry_after:
            message = f"{pool}, not below its retry_after {retry_after}: a job can run twice"
            findings.problem(
                "timing", "timing.retry_after", message, f"Raise retry_after above {timeout}."
            )
        if timeout is not None and timeout >= grace:
            message = f"{pool}, not below shutdown_grace {grace} ({origin}): a stop can kill a job"
            findings.problem(
                "timing", "timing.grace", message, f"Raise shutdown_grace above {timeout}."
            )
    findings.ok("timing", f"each timeout is below its retry_after and shutdown_grace {grace}")


def check_unit(findings: Findings, unit: Unit, timing: Timing, given_grace: int | None) -> None:
    grace, origin = timing.grace(given_grace)
    is_systemd = unit.manager == "systemd"
    faults = [*(_systemd if is_systemd else _supervisord)(unit.keys), *_command(unit.words)]
    key = "TimeoutStopSec" if is_systemd else "stopwaitsecs"
    text = unit.keys.get(key, _SYSTEMD_DEADLINE if is_systemd else _SUPERVISORD_DEADLINE)
    fix = f"Set {key}={grace + STOP_MARGIN}."
    try:
        if UNKNOWN in text:
            findings.skipped("unit", f"{key}, which only the service manager can expand")
        elif (time_span(text) if is_systemd else int(text)) <= grace:
            message = f"{key} is {text}, not above shutdown_grace {grace} ({origin})"
            message += ": a stop kills jobs midway"
            faults.append(("unit.deadline", message, fix))
    except ValueError:
        faults.append(("unit.deadline", f"{key} is {quoted(text)}, which is not a time", fix))
    if is_systemd and "TasksMax" in unit.keys:
        if timing.process_limit is None:
            findings.skipped("unit", "TasksMax: start the master once, or pass --config")
        else:
            faults += _tasks(unit.keys["TasksMax"], timing.process_limit)
    for code, message, fix in faults:
        findings.problem("unit", code, f"{unit.name}: {message}", fix)
    findings.ok(
        "unit", f"{unit.name} restarts the master, and lets it drain for {grace} s ({origin})"
    )


def _systemd(keys: dict[str, str]) -> Iterator[Fault]:
    if (mode := keys.get("KillMode", "control-group")) != "mixed":
        effect = (
            "workers outlive a kill" if mode in ("process", "none") else "workers get SIGTERM too"
        )
        yield "unit.signal_mode", f"KillMode is {quoted(mode)}, so {effect}", "Set KillMode=mixed."
    yield from _signal("KillSignal", keys)
    if keys.get("SendSIGHUP", "no").lower() in _TRUE:
        yield (
            "unit.signal_mode",
            "SendSIGHUP sends the master a second signal",
            "Remove SendSIGHUP.",
        )
    if (kind := keys.get("Type", "simple")) not in ("simple", "exec", "idle"):
        yield (
            "unit.type",
            f"Type is {quoted(kind)}, which the master never satisfies",
            "Set Type=exec.",
        )
    if keys.get("WatchdogSec", "0") not in ("0", "infinity"):
        yield "unit.type", "WatchdogSec kills a master that sends no pings", "Remove WatchdogSec."
    if (restart := keys.get("Restart", "no")) != "always":
        message = f"Restart is {quoted(restart)}, but the master must come back after any exit"
        yield "unit.restart", message, "Set Restart=always."
    if {"0", "SUCCESS"} & set(keys.get("RestartPreventExitStatus", "").split()):
        message = "RestartPreventExitStatus has 0, which is the exit after `terminate`"
        yield "unit.restart", message, "Take 0 out of it."


def _supervisord(keys: dict[str, str]) -> Iterator[Fault]:
    stop_group = keys.get("stopasgroup", "false")
    if stop_group.lower() in _TRUE:
        yield (
            "unit.signal_mode",
            "stopasgroup sends SIGTERM to the workers too",
            "Set stopasgroup=false.",
        )
    if keys.get("killasgroup", stop_group).lower() not in _TRUE:
        yield (
            "unit.signal_mode",
            "without killasgroup, workers outlive a kill",
            "Set killasgroup=true.",
        )
    yield from _signal("stopsignal", keys)
    if keys.get("autorestart", "unexpected").lower() not in _TRUE:
        message = "autorestart is not true, but the master must come back after any exit"
        yield "unit.restart", message, "Set autorestart=true."
    if keys.get("numprocs", "1") != "1":
        yield "unit.numprocs", "numprocs starts more than the one master", "Remove numprocs."


def _signal(key: str, keys: dict[str, str]) -> Iterator[Fault]:
    if (name := keys.get(key, "TERM")).upper().removeprefix("SIG") not in _DRAINING_SIGNALS:
        yield "unit.signal_mode", f"{key} is {quoted(name)}, which does not drain", f"Remove {key}."


def _command(words: list[str]) -> Iterator[Fault]:
    if script_index(words) is not None and ("exec" not in words or "|" in words):
        message = "the command is a shell, which may take the signal in the master's place"
        yield "unit.signal_mode", message, "Run the launcher directly, or with `exec` and no pipe."


def _tasks(text: str, process_limit: int) -> Iterator[Fault]:
    """`process_limit` counts neither the master nor what jobs start."""
    fix = f"Set TasksMax={task_limit(process_limit)}."
    if text == "infinity":
        return
    try:
        tasks = int(float(text[:-1]) * _kernel_tasks() / 100) if text.endswith("%") else int(text)
    except (ValueError, OverflowError, OSError):
        yield "unit.tasks", f"TasksMax is {quoted(text)}, which is not a number of tasks here", fix
        return
    if tasks <= process_limit + 1:
        yield (
            "unit.tasks",
            f"TasksMax is {text}, which leaves no room above process_limit {process_limit}",
            fix,
        )


def _kernel_tasks() -> int:
    return min(
        int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max")
    )
