"""`--install`: prove everything, write the definition, and wait for ready workers."""

from __future__ import annotations

import os

from queen_installer.master.health import Health
from queen_installer.master.operate import Master
from queen_installer.service import handover, preflight, replacing, site
from queen_installer.service.job import Job
from queen_installer.service.managers import manager_of
from queen_installer.service.plan import Plan
from queen_installer.service.settle import settle_state_directory
from queen_installer.service.unit import Unit
from queen_manifests.errors import CheckFailed, SettingsError


def install(job: Job) -> Health | None:
    """Return the health of the ready master, or None after a dry run."""
    plan, runner, is_pasted = job.plan, job.plan.runner(), job.is_pasted
    manager = manager_of(job.manager, plan.name)
    preflight.require_own_name(plan, job.manager)
    if plan.existing and not is_pasted:
        replacing.require_own_file(plan.existing)
        replacing.require_nothing_lost(plan.existing, plan)
    if job.manager == "supervisord" and runner.user.name.isdigit():
        message = f"supervisord cannot run a program as uid {plan.user}, which has no account"
        raise SettingsError("settings.user", message, "Name a user with an account, by --user.")
    if os.geteuid() == 0:
        manager.look()
    runner.require_launcher(plan.launcher)
    plan = plan.with_grace(runner.configuration().timing.shutdown_grace)
    job.render(plan, plan.settings.state_dir(plan.app))  # Refuses what it cannot carry.

    plan, state_dir = settle_state_directory(job, plan)
    text = job.render(plan, state_dir)
    point_out_rollbacks(job, plan)
    if is_pasted and not replacing.is_as_planned(plan):
        job.show(text)
        if job.is_dry_run:
            return None
        raise SettingsError(
            "service.paste",
            "one step is left: the program above is not installed, as only root can do that",
            "Paste it into Forge or your host's panel, and run this again to wait for the "
            "workers. Or run this with sudo.",
        )
    if job.is_dry_run:
        job.show(text)
        job.tell(f"Would write that to {handover.file_of(plan, manager)}, and start {plan.name}.")
        return None
    master = Master(state_dir, plan.settings.app, job.progress)
    if is_pasted and plan.existing:
        return _wait_for_pasted(job, plan.existing, master)
    return handover.start(plan, text, manager, master, job.wait, job.tell)


def _wait_for_pasted(job: Job, program: Unit, master: Master) -> Health:
    manager = manager_of(program.manager, program.name)
    job.tell(f"supervisord has the program {program.name}. `queen doctor` checks its settings.")
    if (old := master.in_charge()) is not master:
        job.tell(f"Stopping the master in {old.state_dir}, once its jobs have finished.")
        old.stop(None)
    health = handover.wait(manager, master, job.wait)
    if (seen := master.look()).holder and not handover.is_services(program, None, seen):
        raise CheckFailed(
            "service.down",
            f"a master is running, but {program.name} did not start it",
            "Run `queen supervisor terminate --wait`, start the program in your host's panel, and "
            "run this again.",
        )
    return health


def point_out_rollbacks(job: Job, plan: Plan) -> None:
    if site.names_one_release(plan.app):
        job.tell(f"No `current` link leads here, so the service will stay with {plan.app}.")
    if os.path.realpath(plan.launcher) != os.path.realpath(plan.settings.app.service_launcher):
        return
    for release in preflight.releases_without_launcher(plan.settings.app):
        job.tell(
            f"A rollback to {release.path} would have no launcher to start. "
            f"To allow one, run `{preflight.install_command(release)}`."
        )
