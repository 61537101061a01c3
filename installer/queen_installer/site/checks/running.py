"""Whether the service is up now, with workers of the live release that can run jobs."""

from __future__ import annotations

import os
import shlex

from queen_installer.master.holder import Holder
from queen_installer.master.ready import Expectation, wait_until_ready
from queen_installer.site import state_dir
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.managers.interface import Service
from queen_installer.site.releases import is_same_app


def check_service(it: Inspection) -> None:
    site, findings = it.site, it.findings
    if not (site.service or site.services.unknowns):
        fix = (
            f"Run `{it.install_command}`, or the same with supervisord. On your own machine, run "
            "vendor/bin/queen-supervisor in a terminal instead."
        )
        findings.problem("service.none", "no systemd or supervisord service runs this app", fix)
    if not it.can_act:
        return
    for old in site.masters_elsewhere():
        message = f"a master of this app is running with the state directory {old.state_dir}"
        fix = state_dir.lost_line_fix(site) or "Run `queen supervisor restart`, which moves it."
        findings.problem("state.elsewhere", message, fix)
    if site.service and site.is_installed:
        for other in site.services.ours[1:]:
            message = f"{other.name} and {site.service.name} both start a master of this app"
            remove = [
                "sudo",
                "queen",
                "service",
                other.manager,
                "--uninstall",
                "--name",
                other.name,
            ]
            findings.problem("service.taken", message, f"Run `{shlex.join(remove)}`.")
        _check_it_is_up(it, site.service)


def _check_it_is_up(it: Inspection, service: Service) -> None:
    findings, name, activity = it.findings, service.name, service.activity()
    if activity and not activity.is_enabled:
        message = f"{name} is not enabled, so it will not start at a reboot"
        findings.problem("unit.restart", message, f"Run `{service.install_command}`.")
    if activity and activity.refusal:
        message = f"{service.manager} will not start again, and says: {activity.refusal}"
        findings.problem("unit.malformed", message, "Fix the file that it names, or remove it.")
    if activity and activity.is_stale:
        message = f"{service.files[0]} has changed, and {service.manager} has not reloaded it"
        findings.problem("service.stale", message, f"Run {service.reload_steps}.")
    if findings.has_problem("state") and not it.site.master_in_charge().running():
        is_running, master = False, None
    else:
        is_running = (old := it.site.master_in_charge()).lock() is not None
        master = old.holder()
    if not is_running:
        state = f". {service.manager} reports {activity.state}" if activity else ""
        message = f"{name} has no master running, so it is down or keeps failing{state}"
        first = "Fix the other problems, and run" if findings.problems else "Run"
        fix = f"{first} `{service.start_command}`. Its log has more: `{service.log_command}`."
        findings.problem("service.down", message, fix)
    elif master is None:
        findings.not_proved(f"a master is running, but {name} may not be its service")
    else:
        _check_its_master(it, service, master)


def _check_its_master(it: Inspection, service: Service, master: Holder) -> None:
    if not it.site.has_started(master):
        message = f"a master is running, but {service.name} did not start it"
        fix = f"Run `queen supervisor terminate --wait`, and then `{service.start_command}`."
        it.findings.problem("service.down", message, fix)
    elif not (service.is_main_process(master) or service.command.leaves_a_shell):
        message = f"{service.name} starts the master by a wrapper, which gets SIGTERM instead of it"
        it.findings.problem(
            "unit.signal_mode", message, "In that script, put exec before the launcher."
        )
    it.findings.ok(f"{service.name} ({service.files[0]}) is up")


def check_other_workers(it: Inspection) -> None:
    """Note a `queue:work` program that was left running when the app moved to Queen's master."""
    for other in it.site.services.others:
        folder = other.command.artisans_folder
        if "queue:work" in other.command.words and folder and is_same_app(folder, it.site.release):
            it.findings.note(
                f"{other.name} also runs `queue:work` for this app, and `restart` does not move it "
                "to a new release",
                f"If it serves Queen's queues, remove {other.files[0]}. If it serves another "
                "connection, keep `queue:restart` in your deploy.",
            )


def check_master(it: Inspection) -> None:
    site, findings = it.site, it.findings
    if not (it.can_act and (seen := site.master.running())):
        return
    if seen.health.status.state == "paused":
        message = "the master is paused, so no job runs"
        findings.problem("check.failed", message, "Run `queen supervisor continue`.")
        return
    live = os.path.realpath(site.live)
    if (runs_live := seen.holder.runs(live) if seen.holder else None) is None:
        findings.not_proved("cannot tell which release the master is running")
    elif seen.holder and not runs_live:
        message = f"the master runs {seen.holder.release_in_words}, but the live release is {live}"
        findings.problem(
            "check.needs_restart", message, f"Run `queen supervisor restart` in {live}."
        )
    # One status can catch a crash loop in the instant that its workers are up.
    if seen.health.status.live:
        recycling = it.app_config.recycling if it.app_config and not it.saved else None
        master = site.master._replace(
            reporter=site.reporter._replace(note=lambda n: findings.note(n.rstrip(".")))
        )
        outcome = wait_until_ready(master, Expectation(None, 0, recycling))
        if not (cause := outcome.cause) and not outcome.has_seen_workers:
            return  # The note has said that none was tested.
    else:
        cause = seen.health.status.why_not_live()
    if cause:
        log = f"`{site.service.log_command}`" if site.service else "its log"
        fix = "Fix the other problems." if findings.problems else f"For the cause, see {log}."
        findings.problem("check.not_ready", f"the workers are not ready: {cause}", fix)
    findings.ok("its workers have booted, and stay up")
