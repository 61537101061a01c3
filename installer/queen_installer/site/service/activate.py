"""Put a new definition in force, and move the workers to it. A second run finishes a first."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

from queen_installer.disk import files
from queen_installer.disk.output import write_file
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.site.managers import text
from queen_installer.site.managers.interface import Manager, Plan, Service
from queen_installer.site.managers.tool import ManagerFailed
from queen_installer.site.model import Site
from queen_installer.site.service.changes import Changes
from queen_installer.site.service.switch import switch
from queen_installer.system.reporter import SILENT
from queen_manifests.errors import QueenError, SettingsError


def by_paste(site: Site, plan: Plan, manager: Manager, changes: Changes) -> None:
    """Without root, as on Forge, the user hands the definition to the host's panel."""
    if not manager.is_installed_as(plan):
        site.reporter.show(manager.render(plan))
        if not changes.is_dry_run:
            differs = f"{plan.name} differs from the program above, and only root can change it"
            absent = "only root can install the program above"
            raise SettingsError(
                "service.paste",
                f"one step is left: {differs if plan.existing else absent}",
                "Paste it into Forge or your host's panel, and run this again to wait for the "
                "workers. Or run this with sudo.",
            )
        changes.make("stop", "for you to paste that into your host's panel", lambda: None)
        return
    site.reporter.step(f"{manager.name} has {plan.name}. `queen doctor` checks its settings.")
    for old in site.masters_elsewhere():
        changes.make(
            "stop", f"the master in {old.state_dir} after its jobs", partial(old.stop, None)
        )


def as_root(site: Site, plan: Plan, manager: Manager, changes: Changes) -> Site:
    """Return the site with its new service."""
    file, definition = manager.file_for(plan), manager.render(plan)
    is_current = _is_up_to_date(site)
    if changes.is_dry_run:
        site.reporter.show(definition)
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
        site.reporter.step(f"{plan.name} is running already, and {file} is unchanged.")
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
    site.reporter.step(
        "Stopping the master that runs outside the service, once its jobs have finished."
    )

    def take_over(seconds: float) -> None:
        old._replace(reporter=SILENT).stop(None)
        service.restart(seconds)

    switch(service, None, take_over)
