"""`queen service`: print a definition, or prove one, put it in force and wait for its workers."""

from __future__ import annotations

import os
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from queen_installer.disk import files
from queen_installer.disk.output import write_file
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.master.operate import Seen
from queen_installer.master.timing import from_status
from queen_installer.rights import root
from queen_installer.site import checks, planning, releases, workers
from queen_installer.site.changes import Changes
from queen_installer.site.checks import Purpose
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.managers import text
from queen_installer.site.managers.interface import Manager, Plan, Service, foreign
from queen_installer.site.managers.tool import ManagerFailed
from queen_installer.site.model import Site
from queen_installer.site.planning import Design
from queen_installer.site.settle import settle_state_directory
from queen_installer.site.switch import one_at_a_time, switch
from queen_installer.system.users import is_root
from queen_installer.system.voice import SILENT
from queen_manifests.errors import CheckFailed, QueenError, SettingsError


class Result(NamedTuple):
    plan: Plan
    changed: bool
    # The ready master. None after a dry run.
    seen: Seen | None


def print_definition(site: Site, design: Design) -> None:
    """Print it even where it would not start: the app may be deployed later, or elsewhere."""
    site = planning.planned(site, design)
    state, grace = site.settings.state_dir(site.link), None
    with suppress(QueenError):
        grace = from_status(state).shutdown_grace
    plan = planning.plan_of(site, design, state, grace, is_by_root=False)
    inspection = Inspection(site, will_make_state=design.manager.makes_state(plan))
    problem = None
    try:
        checks.require(inspection, Purpose.DEFINITION)
        planning.require_clear_php(site)
    except QueenError as error:
        problem = f"it may not start as it should, as {error.message}. {error.hint}"
    grace = max(plan.grace, inspection.timing.shutdown_grace or 0)
    site.voice.show(design.manager.render(plan._replace(grace=grace)))
    for note in filter(None, (problem, _stays_with_one_release(site))):
        site.voice.note(note)


def install(site: Site, design: Design, limit: float | None, *, is_dry_run: bool) -> Result:
    """Whatever can be refused is, before anything changes."""
    manager, site = design.manager, planning.planned(site, design)
    is_pasted = manager.takes_a_paste and not is_root()
    changes = Changes(site.voice, is_dry_run=is_dry_run, is_roots=not is_pasted)
    plan = planning.plan_of(
        site, design, site.settings.state_dir(site.link), None, is_by_root=not is_pasted
    )
    planning.require_own_name(site, plan, manager)
    planning.require_clear_php(site)
    manager.require_usable(plan)
    if not is_pasted:
        _require_replaceable(plan, manager)
    manager.render(plan)

    with one_at_a_time(plan.name, site.voice) if is_root() and not is_dry_run else nullcontext():
        inspection = Inspection(site, is_forced=site.wishes.name is not None)
        checks.require(inspection, Purpose.INSTALL)
        site, state = settle_state_directory(site, changes)
        if not (is_dry_run and changes.count):
            checks.require(inspection := Inspection(site), Purpose.DEFINITION)
        if note := _stays_with_one_release(site):
            site.voice.note(note)
        grace = inspection.timing.shutdown_grace
        plan = planning.plan_of(site, design, state, grace, is_by_root=not is_pasted)
        since = time.time()
        if is_pasted:
            _await_paste(site, plan, manager, changes)
        else:
            site = _put_in_force(site, plan, manager, changes)
    if is_dry_run:
        if not changes.count:
            site.voice.step(f"Nothing would change: {plan.name} is running as it should.")
        return Result(plan, changes.count > 0, None)
    return Result(
        plan, changes.count > 0, _wait(replace(inspection, site=site), plan, limit, since)
    )


def _require_replaceable(plan: Plan, manager: Manager) -> None:
    file, existing = manager.file_for(plan), plan.existing
    if existing:
        existing.require_own_file()
        if is_root() and not root.only_root_writes(existing.files[0]):
            message = f"others than root can change {existing.files[0]}, whose lines would be kept"
            raise foreign(message, "Give that file and its folder to root")
    is_its_own = existing and os.path.realpath(existing.files[0]) == os.path.realpath(file)
    if files.exists(file) and not is_its_own:
        message = f"{file} is there already, and is not this app's service"
        raise SettingsError("service.taken", message, "Choose another name with --name.")


def _stays_with_one_release(site: Site) -> str | None:
    if not releases.is_one_release(site.link):
        return None
    return f"no symlink such as `current` leads here, so the service will stay with {site.link}."


def _await_paste(site: Site, plan: Plan, manager: Manager, changes: Changes) -> None:
    """Without root, as on Forge, the user hands the definition to the host's panel."""
    if not manager.is_installed_as(plan):
        site.voice.show(manager.render(plan))
        if not changes.is_dry_run:
            raise SettingsError(
                "service.paste",
                "one step is left: the program above is not installed, as only root can do that",
                "Paste it into Forge or your host's panel, and run this again to wait for the "
                "workers. Or run this with sudo.",
            )
        changes.make("stop", "for you to paste that into your host's panel", lambda: None)
        return
    site.voice.step(f"{manager.name} has {plan.name}. `queen doctor` checks its settings.")
    for old in site.masters_elsewhere():
        changes.make(
            "stop", f"the master in {old.state_dir} after its jobs", partial(old.stop, None)
        )


def _put_in_force(site: Site, plan: Plan, manager: Manager, changes: Changes) -> Site:
    """Return the site with its new service."""
    file, definition = manager.file_for(plan), manager.render(plan)
    is_current = _is_up_to_date(site)
    if changes.is_dry_run:
        site.voice.show(definition)
    else:
        manager.prepare(plan)
    for path, content in manager.companions(plan).items():
        changes.write(path, content.encode())
    before = text.read(file) if files.exists(file) else None
    is_current &= not changes.write(file, definition.encode(), keeps_earlier=True)
    if changes.is_dry_run:
        if not is_current:
            changes.make("start", f"{plan.name} as {plan.user}", lambda: None)
        return site
    service = _load(plan, manager, file, before)
    if is_current:
        site.voice.step(f"{plan.name} is running already, and {file} is unchanged.")
        return replace(site, service=service)
    try:
        changes.make("start", f"{plan.name} as {plan.user}", lambda: _start(site, service))
    except QueenError as error:
        hint = (
            f"{error.hint} {file} is written, but the workers have not moved to it: run this again."
        )
        raise type(error)(error.code, error.message, hint) from None
    return replace(site, service=service)


def _load(plan: Plan, manager: Manager, file: str, before: bytes | None) -> Service:
    """A file that its manager refuses could keep every other program from starting."""
    try:
        return manager.load(plan)
    except ManagerFailed as error:
        if before is None:
            os.unlink(file)
        else:
            write_file(file, before, os.stat(file).st_mode & 0o777)
        hint = f"{error.hint} The change to {file} was undone, and no master was stopped."
        raise ManagerFailed(error.code, error.message, hint) from None


def _is_up_to_date(site: Site) -> bool:
    """A master writes its lock as it starts. An older one is of an earlier definition."""
    seen, service = site.master.running(), site.service
    if not (service and seen and seen.holder and site.has_started(seen.holder)):
        return False
    activity = service.activity()
    started = os.lstat(f"{site.state_dir}/{MASTER_LOCK}").st_mtime_ns
    return (
        seen.health.status.state == "running"
        and seen.holder.runs(site.release) is not False
        and (activity is None or (activity.is_enabled and not activity.is_stale))
        and started > os.stat(service.files[0]).st_mtime_ns
    )


def _start(site: Site, service: Service) -> None:
    old = site.master_in_charge()
    master = old.holder()
    if old.lock() is None or (master and site.has_started(master)):
        switch(service, old, service.restart)
        return
    site.voice.step(
        "Stopping the master that runs outside the service, once its jobs have finished."
    )

    def take_over(seconds: float) -> None:
        old._replace(voice=SILENT).stop(None)
        service.restart(seconds)

    switch(service, None, take_over)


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
