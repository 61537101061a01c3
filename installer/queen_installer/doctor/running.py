"""Whether the service is up now, with workers of the live release that stay ready."""

from __future__ import annotations

import glob
import os
import shlex

from queen_installer.doctor.configuration import state_dir
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.subject import Subject
from queen_installer.master.artisan import Configuration
from queen_installer.master.checks import HEARTBEATS, Check
from queen_installer.master.errors import NoStatus
from queen_installer.master.operate import Master, Seen
from queen_installer.service import handover, installed, site
from queen_installer.service.managers import ManagerFailed, manager_of
from queen_installer.service.unit import Unit

_STOCK_POLL, _LONGEST_POLL = 3, 60


def check(findings: Findings, subject: Subject, told: Configuration | None) -> None:
    if not subject.can_act:
        return
    unit = subject.units[0] if subject.is_installed else None
    with findings.checking("service"):
        master = Master(state_dir(subject, told), subject.settings.app)
        seen = master.running()
        if unit and not seen and not findings.has_problem("state") and master.is_held():
            master.look()  # It runs, and this says what keeps us from reading its status.
        for old in master.elsewhere():
            message = f"a master of this app is running with the state directory {old.state_dir}"
            end = ["queen", "supervisor", "terminate", "--wait", "--state-dir", old.state_dir]
            fix = f"Run `{shlex.join(end)}`. A service then starts one in {master.state_dir}."
            findings.problem("service", "state.elsewhere", message, fix)
        if unit:
            _check_service(findings, unit, seen or master.in_charge().running())
            for other in subject.units[1:]:
                message = f"{other.name} and {unit.name} both start a master of this app"
                fix = f"Run `sudo queen service {other.manager} --uninstall --name {other.name}`."
                findings.problem("service", "service.taken", message, fix)
        elif not subject.units:
            message = "no systemd or supervisord service runs this app"
            findings.is_idle = seen is None
            fix = "Run `sudo queen service systemd --install`, or the same with supervisord."
            findings.note("service", message + ", and it has no master" * findings.is_idle, fix)
        if seen:
            with findings.checking("master"):
                _check_master(findings, unit, master, seen)


def _check_service(findings: Findings, unit: Unit, seen: Seen | None) -> None:
    manager = manager_of(unit.manager, unit.name)
    links = f"{installed.SYSTEMD_FOLDERS[0]}/*/{glob.escape(unit.name)}.service"
    if unit.manager == "systemd" and not glob.glob(links):
        message = f"{unit.name} is not enabled, so it will not start at a reboot"
        fix = f"Run `sudo systemctl add-wants multi-user.target {unit.name}`."
        findings.problem("service", "unit.restart", message, fix)
    try:
        running = manager.look()
    except ManagerFailed:
        running = None  # It may answer only root. The master's lock tells the main thing.
    if running and running.is_stale:
        message = f"{unit.file} has changed, and {unit.manager} still goes by the old text"
        findings.problem("service", "service.stale", message, f"Run {unit.reload}.")
    if seen is None:
        state = f". To {unit.manager} it is {running.state}" if running else ""
        message = f"{unit.name} has no master running, so it is down or keeps failing{state}"
        first = "Mend the other problems, and run" if findings.problems else "Run"
        fix = f"{first} `{manager.start_command}`. Its log has more: `{manager.log_command}`."
        findings.problem("service", "service.down", message, fix)
    elif not (running or seen.holder):
        findings.not_proved(
            "service", f"a master is running, but {unit.name} may not be its service"
        )
    elif not handover.is_services(unit, running, seen):
        message = f"a master is running, but {unit.name} did not start it"
        fix = f"Run `queen supervisor terminate --wait`, and then `{manager.start_command}`."
        findings.problem("service", "service.down", message, fix)
    else:
        findings.ok("service", f"{unit.name} ({unit.file}) is up")


def _check_master(findings: Findings, unit: Unit | None, master: Master, seen: Seen) -> None:
    status = seen.health.status
    if status.state == "paused":
        message = "the master is paused, so no job runs"
        return findings.problem(
            "master", "check.failed", message, "Run `queen supervisor continue`."
        )
    live = os.path.realpath(unit.app if unit and unit.app else site.live_path(master.app))
    if seen.holder and seen.holder.release != live:
        message = f"the master still runs {seen.holder.release}, but the live release is {live}"
        fix = f"Run `queen supervisor restart` in {live}."
        findings.problem("master", "check.needs_restart", message, fix)
    try:
        # One status can catch a crash loop in the instant that its workers are up.
        _, reason = master.inspect(Check(readiness=True), None, _patience(seen))
    except NoStatus as error:
        reason = error.message
    if reason:
        log = f"`{manager_of(unit.manager, unit.name).log_command}`" if unit else "its log"
        message = f"the workers are not ready: {reason}"
        return findings.problem("master", "check.not_ready", message, f"For the cause, see {log}.")
    return findings.ok("master", f"its workers stayed ready for {HEARTBEATS} heartbeats")


def _patience(seen: Seen) -> float:
    configuration = seen.health.status.document.get("configuration")
    poll = configuration.get("poll_interval") if isinstance(configuration, dict) else None
    seconds = poll if isinstance(poll, int | float) and 0 < poll <= _LONGEST_POLL else _STOCK_POLL
    return (HEARTBEATS + 2) * seconds + 2
