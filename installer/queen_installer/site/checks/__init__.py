"""The one list of checks. Doctor runs them all, and the other commands those that concern them."""

from __future__ import annotations

from collections.abc import Callable
from enum import Flag, auto
from typing import NamedTuple

from queen_installer.site.checks import (
    app,
    definition,
    engine,
    launchers,
    php,
    running,
    state,
    storage,
)
from queen_installer.site.checks.inspection import Inspection
from queen_manifests.errors import CheckFailed


class Purpose(Flag):
    # Would this release's workers run, were the service to start it now?
    RESTART = auto()
    # The same for a new definition, before anything has been changed for it.
    INSTALL = auto()
    # Would a definition start, once its state directory has been settled?
    DEFINITION = auto()
    # All that can be told of a release before its app has a service.
    LAUNCHER = auto()
    # Do we know the service, and may we act for it?
    ACCESS = auto()


class Step(NamedTuple):
    name: str
    run: Callable[[Inspection], None]
    concerns: Purpose = Purpose(0)


_STARTS = Purpose.RESTART | Purpose.INSTALL
STEPS = (
    Step("service", definition.check_it_is_known, _STARTS | Purpose.ACCESS),
    Step("user", definition.check_access, _STARTS | Purpose.DEFINITION | Purpose.ACCESS),
    Step("host", engine.check_host),
    Step("version", engine.check_version),
    Step("engine", engine.check_engine),
    Step("launcher", launchers.check_files),
    Step("php", php.check),
    Step("config", app.check_configuration, _STARTS | Purpose.DEFINITION),
    Step("launcher", launchers.check_start, _STARTS | Purpose.DEFINITION | Purpose.LAUNCHER),
    Step("disk", state.check_disk, _STARTS),
    Step("config", app.check_engines_verdict, _STARTS),
    Step("state", state.check, Purpose.RESTART | Purpose.DEFINITION),
    Step("state", state.check_it_stays),
    Step("broker", app.check_broker, _STARTS),
    Step("app", app.check_maintenance, _STARTS),
    Step("logs", storage.check_logs),
    Step("logs", storage.check_logs_of_a_new_service, Purpose.INSTALL),
    Step("logs", storage.warn_of_logs, _STARTS),
    Step("cache", storage.check_cached_configuration, Purpose.RESTART),
    Step("timing", app.check_timing),
    Step("unit", definition.check_it_starts_this_release, Purpose.RESTART),
    Step("unit", definition.check_it_follows_deploys),
    Step("unit", definition.check_rules),
    Step("unit", definition.check_paths),
    Step("unit", definition.check_it_comes_back, Purpose.RESTART),
    Step("service", running.check_service),
    Step("service", running.check_other_workers),
    Step("master", running.check_master),
    Step("rollback", launchers.check_other_releases, Purpose.DEFINITION),
)


def examine(inspection: Inspection) -> None:
    """A check that fails does not stop the next."""
    for step in STEPS:
        with inspection.findings.checking(step.name):
            step.run(inspection)


def require(inspection: Inspection, purpose: Purpose) -> None:
    """Stop at the first problem, and then tell the user each note."""
    findings = inspection.findings
    for step in (step for step in STEPS if purpose & step.concerns):
        with findings.checking(step.name):
            step.run(inspection)
        for problem in findings.problems:
            raise CheckFailed(problem.code or "check.failed", problem.message, problem.fix or "")
    for note in (finding for finding in findings if finding.status == "note"):
        inspection.site.reporter.note(f"{note.message}. {note.fix or ''}".strip())
