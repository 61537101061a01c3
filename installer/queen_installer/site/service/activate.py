"""Put a new definition in force, and move the workers to it. A second run finishes a first."""

from __future__ import annotations

import os
from functools import partial

from queen_installer.disk import files
from queen_installer.disk.output import write_file
from queen_installer.master.operate import Master
from queen_installer.site.managers import text
from queen_installer.site.managers.interface import Manager, Plan, Service
from queen_installer.site.managers.tool import ManagerFailed
from queen_installer.site.service.changes import Changes
from queen_installer.site.service.switch import Old, switch
from queen_installer.site.setup import Setup
from queen_manifests.errors import QueenError, SettingsError


def by_paste(setup: Setup, plan: Plan, manager: Manager, changes: Changes) -> None:
    """Without root, as on Forge, the user hands the definition to the host's panel."""
    if not manager.is_installed_as(plan):
        changes.reporter.show(manager.render(plan._replace(is_masked=changes.is_dry_run)))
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
    changes.reporter.step(f"{manager.name} has {plan.name}. `queen doctor` checks its settings.")
    for old in (
        each for each in setup.masters() if each.state_dir != os.path.realpath(plan.state_dir)
    ):
        stop = partial(Master(old.state_dir, reporter=changes.reporter).stop, None)
        changes.make("stop", f"the master in {old.state_dir} after its jobs", stop)


def as_root(
    setup: Setup, plan: Plan, manager: Manager, changes: Changes, *, is_current: bool
) -> Service | None:
    """Return the new service, or the old one after a dry run."""
    file, definition = manager.file_for(plan), manager.render(plan)
    for key in plan.dropped:
        changes.reporter.note(
            f"the old {key} is left out, because a user could point it at any file of root's."
        )
    if changes.is_dry_run:
        changes.reporter.show(manager.render(plan._replace(is_masked=True)))
    else:
        manager.prepare(plan)
    for path, content in manager.companions(plan).items():
        changes.write(path, content.encode())
    before = text.read(file) if files.exists(file) else None
    is_current &= not changes.write(file, definition.encode(), keeps_earlier=True)
    if changes.is_dry_run:
        if not is_current:
            changes.make("start", f"{plan.name} as {plan.user}", lambda: None)
        return setup.service
    service = _load(plan, manager, file, before)
    if is_current:
        changes.reporter.step(f"{plan.name} is running already, and {file} is unchanged.")
        return service
    try:
        start = partial(
            switch, setup.service or service, _old(setup, plan), service.restart, changes.reporter
        )
        changes.make("start", f"{plan.name} as {plan.user}", start)
    except QueenError as error:
        message = f"{file} is written, but the workers have not moved to it: {error.message}"
        raise type(error)(error.code, message, f"{error.hint} Then run this again.") from None
    return service


def _load(plan: Plan, manager: Manager, file: str, before: bytes | None) -> Service:
    """A file that its manager refuses could keep every other program from starting."""
    try:
        return manager.load(plan)
    except ManagerFailed as error:
        if before is None:
            os.unlink(file)
        else:
            write_file(file, before, os.stat(file).st_mode & 0o777)
        message = (
            f"the change to {file} was undone, and no master was stopped, because {error.message}"
        )
        raise ManagerFailed(error.code, message, error.hint) from None


def _old(setup: Setup, plan: Plan) -> Old:
    """Return the running master. It may be another user's, in an earlier state directory."""
    here = os.path.realpath(plan.state_dir)
    masters = sorted(setup.masters(), key=lambda master: master.state_dir != here)
    return (
        Old.of(setup.gate, masters[0]) if masters else Old(setup.gate, plan.state_dir, setup.user)
    )
