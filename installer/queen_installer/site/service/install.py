"""`queen service`: print a definition, or prove one, put it in force and wait for its workers.

This is root's part. It reads no file of the app's, and has a child take each step that must.
"""

from __future__ import annotations

import os
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from queen_app.settings import STATE_DIR
from queen_installer.disk import files
from queen_installer.gate import as_root
from queen_installer.gate.child import Link
from queen_installer.gate.decide import Gate
from queen_installer.site import releases
from queen_installer.site.managers.interface import Manager, Plan, foreign
from queen_installer.site.model import as_workers
from queen_installer.site.service import activate, planning, steps
from queen_installer.site.service.changes import Changes
from queen_installer.site.service.facts import Facts
from queen_installer.site.service.planning import ServiceOptions
from queen_installer.site.setup import Setup, SiteOptions, resolve
from queen_installer.site.turn import Turn
from queen_installer.system.reporter import SILENT, Reporter
from queen_manifests.documents import Document, field
from queen_manifests.errors import SettingsError


class Request(NamedTuple):
    gate: Gate
    site: SiteOptions
    service: ServiceOptions
    reporter: Reporter

    def look(self) -> Setup:
        return resolve(self.gate, self.site)


class Result(NamedTuple):
    plan: Plan
    changed: bool
    # How many the ready master has. None after a dry run.
    workers: int | None


def print_definition(asked: Request) -> None:
    """Print it even where it would not start, and then say why."""
    setup, layout = planning.planned(asked.look(), asked.service)
    manager, notes = asked.service.manager, list[str]()
    check = partial(steps.check_for_print, is_made_by_root=manager.makes_state)
    facts = as_workers(setup, check, Facts.parse, Reporter(note=notes.append))
    plan = planning.plan_of(setup, asked.service, layout, facts, is_by_root=False)
    asked.reporter.show(manager.render(plan))
    try:
        planning.require_clear_php(setup)
    except SettingsError as error:
        notes.append(f"this service may not start, because {error.message}. {error.hint}")
    for note in (*notes, *_stays_with_one_release(setup)):
        asked.reporter.note(note)


def install(
    asked: Request, limit: float | None, *, is_dry_run: bool, is_retry: bool = False
) -> Result:
    """Whatever can be refused is, before anything changes."""
    manager, reporter = asked.service.manager, asked.reporter
    is_by_root = asked.gate.is_privileged or not manager.takes_a_paste
    changes = Changes(asked.gate, reporter, is_dry_run=is_dry_run, is_roots=is_by_root)
    with Turn(reporter) as turn:
        setup = asked.look() if is_dry_run else turn.take(asked.look)
        if is_by_root:
            planning.require_named_user(setup)
        planning.require_clear_php(setup)
        setup, layout = planning.planned(setup, asked.service)
        # A draft, as the state directory and the app's grace are not known yet.
        unknown = Facts("/run/queen", False, 0, False)
        draft = planning.plan_of(setup, asked.service, layout, unknown, is_by_root=is_by_root)
        _require_installable(setup, draft, manager)
        manager.require_usable(draft)

        check = partial(steps.check_for_install, is_by_root=is_by_root)
        facts = as_workers(setup, check, Facts.parse, reporter)
        plan = planning.plan_of(setup, asked.service, layout, facts, is_by_root=is_by_root)
        # The app names it, as Laravel's cached configuration would not see a variable.
        plan = plan._replace(variables=plan.variables | {STATE_DIR.variable: None})
        _require_installable(setup, plan, manager)
        planning.require_state_directory(setup, plan)
        is_absent = facts.is_state_absent and not is_retry
        if is_absent and not _make_state_directory(setup, plan, changes, turn):
            turn.close()  # Another run has made it since we looked.
            return install(asked, limit, is_dry_run=is_dry_run, is_retry=True)
        for note in _stays_with_one_release(setup):
            reporter.note(note)

        since = time.time()
        if is_by_root:
            service = activate.as_root(
                setup, plan, manager, changes, is_current=facts.is_up_to_date
            )
            if service:
                service.variables()  # The child that waits may not be able to read their file.
            setup = replace(
                setup,
                service=service,
                services=setup.services._replace(ours=[*filter(None, [service])]),
                is_believed=True,
            )
        else:
            activate.by_paste(setup, plan, manager, changes)
        if is_dry_run:
            if not changes.count:
                reporter.step(f"Nothing would change: {plan.name} is running as it should.")
            return Result(plan, changes.count > 0, None)
        wait = partial(
            steps.wait_for_workers, name=plan.name, limit=limit, since=since, was_up=is_by_root
        )
        count = as_workers(setup, wait, lambda reply: field(reply, "workers", int), reporter)
        return Result(plan, changes.count > 0, count)


def _require_installable(setup: Setup, plan: Plan, manager: Manager) -> None:
    planning.require_own_name(setup, plan, manager)
    if plan.is_by_root:
        _require_replaceable(plan, manager)
        planning.require_no_third_user(setup, plan)
    manager.render(plan)  # It refuses a line of the old definition that it could not keep.


def _require_replaceable(plan: Plan, manager: Manager) -> None:
    file, existing = manager.file_for(plan), plan.existing
    if existing:
        existing.require_own_file()
        if not as_root.may_believe(*existing.files):
            message = f"{existing.files[0]} can be edited without root, and its lines would be kept"
            raise foreign(message, "Let only root write that file, its drop-ins and their folders")
    is_its_own = existing and os.path.realpath(existing.files[0]) == os.path.realpath(file)
    if files.exists(file) and not is_its_own:
        message = f"{file} is there already, and is not this app's service"
        raise SettingsError("service.taken", message, "Choose another name with --name.")


def _make_state_directory(setup: Setup, plan: Plan, changes: Changes, turn: Turn) -> bool:
    """Make it and take its lock. Return False if another run was first."""
    user, path = setup.user, plan.state_dir
    if os.path.lexists(path) and os.lstat(path).st_uid == user.uid:
        return False

    def make(_: Link | None = None) -> Document:
        with files.writing_in(os.path.dirname(path)):
            as_root.make_folder_for(user, path, 0o700)
        return {}

    by_user = partial(setup.gate.run_as, user, make, dict, SILENT)
    is_roots = plan.is_by_root and plan.root_may_make_state
    changes.make(
        "make", f"the state directory {path} for {user.name}", make if is_roots else by_user
    )
    return changes.is_dry_run or not turn.lock([(path, user.uid)])


def _stays_with_one_release(setup: Setup) -> list[str]:
    if not releases.is_one_release(setup.link):
        return []
    return [f"no symlink such as `current` leads here, so the service will stay with {setup.link}."]
