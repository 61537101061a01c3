"""`queen service`: print a definition, or prove one, put it in force and wait for its workers."""

from __future__ import annotations

import os
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

from queen_installer.disk import files
from queen_installer.gate import root
from queen_installer.master.operate import Seen
from queen_installer.master.timing import from_status
from queen_installer.site import checks, releases, workers
from queen_installer.site.checks import Purpose
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.managers.interface import Manager, Plan, foreign
from queen_installer.site.model import Site
from queen_installer.site.service import activate, planning
from queen_installer.site.service.changes import Changes
from queen_installer.site.service.planning import ServiceOptions
from queen_installer.site.service.state_setup import set_up_state_directory
from queen_installer.site.service.switch import one_at_a_time
from queen_installer.system.users import is_root
from queen_manifests.errors import CheckFailed, QueenError, SettingsError


class Result(NamedTuple):
    plan: Plan
    changed: bool
    # The ready master. None after a dry run.
    seen: Seen | None


def print_definition(site: Site, options: ServiceOptions) -> None:
    """Print it even where it would not start: the app may be deployed later, or elsewhere."""
    site = planning.planned(site, options)
    state, grace = site.settings.state_dir(site.link), None
    with suppress(QueenError):
        grace = from_status(state).shutdown_grace
    plan = planning.plan_of(site, options, state, grace, is_by_root=False)
    inspection = Inspection(site, will_make_state=options.manager.makes_state(plan))
    problem = None
    try:
        checks.require(inspection, Purpose.DEFINITION)
        planning.require_clear_php(site)
    except QueenError as error:
        problem = f"this service may not start, because {error.message}. {error.hint}"
    grace = max(plan.grace, inspection.timing.shutdown_grace or 0)
    site.reporter.show(options.manager.render(plan._replace(grace=grace)))
    for note in filter(None, (problem, _stays_with_one_release(site))):
        site.reporter.note(note)


def install(
    site: Site, options: ServiceOptions, limit: float | None, *, is_dry_run: bool
) -> Result:
    """Whatever can be refused is, before anything changes."""
    manager, site = options.manager, planning.planned(site, options)
    is_by_root = is_root() or not manager.takes_a_paste
    changes = Changes(site.reporter, is_dry_run=is_dry_run, is_roots=is_by_root)
    # A draft, as the state directory and the app's grace are not settled yet.
    state = site.settings.state_dir(site.link)
    plan = planning.plan_of(site, options, state, None, is_by_root=is_by_root)
    _require_installable(site, plan, manager)

    with one_at_a_time(plan.name, site.reporter) if is_root() and not is_dry_run else nullcontext():
        inspection = Inspection(site, is_forced=site.options.name is not None)
        checks.require(inspection, Purpose.INSTALL)
        site, state = set_up_state_directory(site, changes)
        if not (is_dry_run and changes.count):
            checks.require(inspection := Inspection(site), Purpose.DEFINITION)
        if note := _stays_with_one_release(site):
            site.reporter.note(note)
        grace = inspection.timing.shutdown_grace
        plan = planning.plan_of(site, options, state, grace, is_by_root=is_by_root)
        since = time.time()
        if is_by_root:
            site = activate.as_root(site, plan, manager, changes)
        else:
            activate.by_paste(site, plan, manager, changes)
    if is_dry_run:
        if not changes.count:
            site.reporter.step(f"Nothing would change: {plan.name} is running as it should.")
        return Result(plan, changes.count > 0, None)
    return Result(
        plan, changes.count > 0, _wait(replace(inspection, site=site), plan, limit, since)
    )


def _require_installable(site: Site, plan: Plan, manager: Manager) -> None:
    planning.require_own_name(site, plan, manager)
    planning.require_clear_php(site)
    manager.require_usable(plan)
    if plan.is_by_root:
        _require_replaceable(plan, manager)
    manager.render(plan)  # It refuses a line of the old definition that it could not keep.


def _require_replaceable(plan: Plan, manager: Manager) -> None:
    file, existing = manager.file_for(plan), plan.existing
    if existing:
        existing.require_own_file()
        if is_root() and not root.only_root_writes(existing.files[0]):
            message = f"{existing.files[0]} can be edited without root, and its lines would be kept"
            raise foreign(message, "Let only root write that file and its folder")
    is_its_own = existing and os.path.realpath(existing.files[0]) == os.path.realpath(file)
    if files.exists(file) and not is_its_own:
        message = f"{file} is there already, and is not this app's service"
        raise SettingsError("service.taken", message, "Choose another name with --name.")


def _stays_with_one_release(site: Site) -> str | None:
    if not releases.is_one_release(site.link):
        return None
    return f"no symlink such as `current` leads here, so the service will stay with {site.link}."


def _wait(it: Inspection, plan: Plan, limit: float | None, since: float) -> Seen:
    site, outcome = it.site, workers.wait(it, limit, was_up=plan.is_by_root)
    if not (ready := outcome.ready):
        message = f"{plan.name} is installed and keeps trying, but is not ready: {outcome.cause}"
        raise CheckFailed("check.not_ready", message, workers.show_cause(site, outcome, since))
    if (master := ready.holder) and not site.has_started(master):
        raise CheckFailed(
            "service.down",
            f"{plan.name} is installed, but something else has started a master (PID {master.pid})",
            "Remove any other service or cron job that starts one. Run "
            f"`queen supervisor terminate --wait`, and see that {plan.name} is started.",
        )
    return ready
