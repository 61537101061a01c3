"""`queen service --uninstall`: let the jobs finish, then stop the service and remove it."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial

from queen_installer.disk import files
from queen_installer.disk.output import OutputFolder
from queen_installer.gate.decide import Gate
from queen_installer.master import holder
from queen_installer.master.holder import Holder
from queen_installer.site import services
from queen_installer.site.managers import text
from queen_installer.site.managers.interface import Manager, Service
from queen_installer.site.managers.tool import ManagerFailed
from queen_installer.site.service.changes import Changes, name_to_keep
from queen_installer.site.service.switch import Old, switch
from queen_installer.site.setup import SiteOptions, resolve
from queen_installer.site.turn import Turn
from queen_installer.system.reporter import Reporter
from queen_manifests.errors import SettingsError


def uninstall(
    gate: Gate, manager: Manager, name: str | None, reporter: Reporter, *, is_dry_run: bool
) -> list[str]:
    """Return the names of the services that were, or would be, removed."""
    changes, caller = Changes(gate, reporter, is_dry_run=is_dry_run, is_roots=True), gate.caller
    with Turn(reporter) as turn:
        if not is_dry_run:
            with suppress(SettingsError):  # The app may have gone.
                turn.take(partial(resolve, gate, SiteOptions(manager=manager.name, name=name)))
            masters = [
                each for service in _meant(gate, manager, name) for each in _masters_of(service)
            ]
            turn.lock((master.state_dir, master.uid) for master in masters)
        for service in (found := _meant(gate, manager, name)):
            service.require_own_file()
            what = f"{service.name} after its jobs, and its definition {service.files[0]}"
            changes.make("remove", what, partial(_remove, gate, service, reporter))
    if found:
        reporter.step("The engine, the state directory and .env stay as they are.")
    else:
        named = f" named {name}" if name else ""
        reporter.step(
            f"{caller.app.path} has no {manager.name} service{named}, so nothing was changed."
        )
    return [service.name for service in found]


def _meant(gate: Gate, manager: Manager, name: str | None) -> list[Service]:
    """Return the app's own. Another's is never touched, unless it is named and its app has gone."""
    if not name:
        gate.caller.app.require()
    found = services.find(gate.caller.app.path, may_control=gate.is_privileged)
    orphans = [
        each for each in found.others if name and not os.path.exists(each.command.app or "/")
    ]
    named = (each for each in (*found.ours, *orphans) if name in (None, each.name))
    return [each for each in named if each.manager == manager.name and each.command.runs_a_master]


def _masters_of(service: Service) -> list[Holder]:
    return [*filter(service.runs, holder.all_visible())]


def _remove(gate: Gate, service: Service, reporter: Reporter) -> None:
    def stop_and_remove(seconds: float) -> None:
        """The file goes last, so that a run that failed finds the service again."""
        service.stop(seconds)
        if (activity := service.activity()) and not activity.is_stopped:
            message = f"{service.name} is still {activity.state}, so it was not removed"
            raise ManagerFailed("service.manager", message, f"See `{service.log_command}`.")
        for file in filter(files.exists, service.removable_files()):
            folder, name = os.path.split(file)
            with OutputFolder.create(folder) as output:
                if file == service.files[0]:
                    os.rename(file, name_to_keep(file, text.read(file)))
                else:
                    files.discard(output.fd, name)
        service.forget()

    old = next((Old.of(gate, master) for master in _masters_of(service)), None)
    switch(service, old, stop_and_remove, reporter)
    if files.exists(service.files[0]):
        reporter.note(
            f"{service.files[0]} was not installed by this tool, so it was only disabled."
        )
