"""The service's definition: its rules of stopping, and the files that it names."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_installer.doctor import rules
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.subject import Subject
from queen_installer.master.timing import Timing
from queen_installer.service import environment_files, site
from queen_installer.service.plan import CARRIED_VARIABLES
from queen_installer.service.unit import UNKNOWN, Unit, script_index


def check(findings: Findings, unit: Unit, timing: Timing, given_grace: int | None) -> None:
    for code, message, line in rules.faults(unit, timing, given_grace):
        if code:
            findings.problem("unit", code, f"{unit.name}: {message}", unit.fix(line))
        else:
            findings.note("unit", f"{unit.name}: {message}", unit.fix(line))
    words = unit.words
    if script_index(words) is not None and ("exec" not in words or "|" in words):
        message = f"{unit.name}: its command is a shell, which takes SIGTERM in the master's place"
        fix = f"In {unit.file}, start the launcher directly, or with exec and no pipe."
        findings.problem("unit", "unit.signal_mode", message, fix)

    grace, _ = timing.grace(given_grace)
    deadline = unit.keys.get("TimeoutStopSec", unit.keys.get("stopwaitsecs", ""))
    if UNKNOWN in deadline:
        findings.not_proved("unit", f"only {unit.manager} can expand the stop deadline")
    elif given_grace is None and timing.shutdown_grace is None:
        message = f"without the app's shutdown_grace, the stop deadline of {unit.name} is unchecked"
        findings.not_proved("unit", message, "Give it with --shutdown-grace.")
    elif not findings.has_problem("unit"):
        message = f"{unit.name} always restarts the master, and outlasts a drain of {grace} s"
        findings.ok("unit", message)


def check_on_this_host(findings: Findings, unit: Unit, subject: Subject) -> None:
    for name, value in unit.own_environment.items():
        if UNKNOWN in value and name in CARRIED_VARIABLES:
            findings.not_proved("unit", f"only {unit.manager} can expand its {name}")
    if not (unit.app and os.path.isdir(unit.app)):
        return
    if unit.directory and UNKNOWN not in unit.directory and not os.path.isdir(unit.directory):
        message = f"{unit.name}: its working directory {unit.directory} does not exist"
        key = "WorkingDirectory" if unit.manager == "systemd" else "directory"
        findings.problem("unit", "unit.directory", message, unit.fix(f"{key}={unit.app}"))
    if not unit.launcher:
        message = f"{unit.name} does not start Queen's engine through a launcher"
        findings.note("unit", message, _rewrite(unit, subject))
    live = site.live_path(App(unit.app, unit.environment))
    if os.path.realpath(unit.app) == unit.app != live:
        message = f"{unit.name} names {unit.app}, so it will not follow {live} at a deploy"
        findings.problem("unit", "unit.release", message, _rewrite(unit, subject))
    _check_environment_files(findings, unit)


def _rewrite(unit: Unit, subject: Subject) -> str:
    command = f"sudo queen service {unit.manager} --install"
    command += " --hardened" if "ProtectSystem" in unit.keys else ""
    return f"Run `{command}` in {subject.settings.app.path}."


def _check_environment_files(findings: Findings, unit: Unit) -> None:
    if any(UNKNOWN in pattern for pattern in unit.environment_files):
        findings.not_proved("unit", "only systemd can expand one of its EnvironmentFile lines")
    for path, is_required in unit.environment_paths:
        try:
            environment_files.read(path)
        except PermissionError:
            findings.not_proved("unit", f"only root can read the settings in {path}")
        except (OSError, ValueError) as error:
            if is_required or not isinstance(error, FileNotFoundError):
                reason = error.strerror if isinstance(error, OSError) else error
                message = f"systemd cannot take the EnvironmentFile {path}: {reason}"
                fix = f"Save it there as plain UTF-8, or take it out of {unit.file}."
                findings.problem("unit", "unit.environment_file", message, fix)
