"""The launcher that the service starts: is it ours, unedited, out of a job's reach, and working?"""

from __future__ import annotations

import os
import shlex
import stat
from pathlib import Path

from queen_app.app import App
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.subject import Subject
from queen_installer.master.errors import StateDenied
from queen_installer.service import preflight, site
from queen_installer.system.users import acting_as
from queen_installer.vendoring import single_file, vendor
from queen_manifests.errors import CheckFailed


def check(findings: Findings, subject: Subject) -> None:
    with findings.checking("launcher"):
        app = subject.settings.app
        paths = [subject.launcher] if subject.launcher else []
        paths = paths or list(filter(os.path.lexists, (app.service_launcher, app.launcher)))
        if not paths:
            findings.skipped("launcher", "the app has none. `queen supervisor-install` writes one")
        for path in paths:
            with findings.checking("launcher"):
                _check(findings, subject, path)


def check_other_releases(findings: Findings, subject: Subject) -> None:
    with findings.checking("rollback"):
        app = subject.settings.app
        if subject.launcher == app.service_launcher:
            for release in preflight.releases_without_launcher(app):
                message = f"a rollback to {release.path} would have no launcher to start"
                findings.note("rollback", message, f"Run `{preflight.install_command(release)}`.")


def _check(findings: Findings, subject: Subject, path: str) -> None:
    app, occupant = subject.settings.app, vendor.occupant(path)
    is_apps = path in (app.launcher, app.service_launcher)
    reinstall = f"Run `{preflight.install_command(app)}`."
    if occupant == "nothing":
        fix = reinstall if is_apps else f"Start {_live_launcher(app)} in its place."
        raise CheckFailed("launcher.missing", f"the service starts {path}, which is not there", fix)
    if occupant == "composer":
        return _check_composers(findings, subject, path)
    if occupant == "other" and is_apps:
        message = f"{path} is not our launcher, so nothing says that it checks the engine"
        raise CheckFailed("launcher.overwritten", message, "Run `queen vendor --force`.")
    if occupant == "ours" and not vendor.is_current(path):
        message = f"{path} was edited, or was written by another version of this tool"
        fix = reinstall if is_apps else f"Run `queen vendor --output {shlex.quote(path)}`."
        raise CheckFailed("launcher.stale", message, fix)
    _check_writers(findings, subject, path)
    if subject.launcher == app.launcher:
        manager = subject.units[0].manager
        message = f"the service starts {path}, which Composer replaces when it updates the client"
        fix = f"Start {_live_launcher(app)}, as `queen service {manager}` does."
        findings.note("launcher", message, fix)
    if not subject.can_act or findings.has_problem("version", "engine"):
        return findings.not_proved("launcher", f"{path} was not tried")
    try:
        _try(subject, path, vendor.interpreter_of(path) if occupant == "ours" else None)
    except StateDenied as error:
        return findings.not_proved("launcher", error.message, error.hint)
    if occupant == "ours":
        return findings.ok("launcher", f"{path} is unedited, and starts the engine")
    return findings.not_proved("launcher", f"{path} starts an engine, but we did not write it")


def _live_launcher(app: App) -> str:
    """Through `current`, as a definition must not name one release."""
    below = os.path.relpath(app.service_launcher, app.path)
    return os.path.normpath(os.path.join(site.live_path(app), below))


def _check_composers(findings: Findings, subject: Subject, path: str) -> None:
    """Queen's launcher looks only in Queen's place, or where the variable says."""
    app, settings = subject.settings.app, subject.settings
    tree = Path(settings.trees()[-1])
    message = f"Composer has put Queen's launcher at {path}"
    fix = f"Run `{preflight.install_command(app)}` now, and after each change of the client."
    if subject.launcher is None and vendor.occupant(app.service_launcher) == "ours":
        message += f". A service must start {_live_launcher(app)}"
        return findings.note("launcher", message, fix)
    if not any(tree.glob("*/*/receipt.json")):
        message += f", which looks in {tree} and finds no engine, so nothing will start"
    else:
        message += ", which does not hold the engine to the lock or to a pin"
    raise CheckFailed("launcher.overwritten", message, fix)


def _check_writers(findings: Findings, subject: Subject, path: str) -> None:
    """A job that can replace the launcher can undo every check that it makes."""
    user, top = subject.user, Path(subject.settings.app.path)
    real = Path(os.path.realpath(path))
    inside = [folder for folder in real.parents if folder.is_relative_to(top)]
    loose = []
    for level in (real, *(inside or [real.parent])):
        found = level.stat()
        is_open = bool(found.st_mode & stat.S_IWOTH)
        if subject.can_act and user.uid not in (0, found.st_uid):
            with acting_as(user):
                is_open = os.access(level, os.W_OK, effective_ids=True)
        if is_open and not found.st_mode & stat.S_ISVTX:
            loose.append(str(level))
    if loose:
        message = f"a job could replace {path}, as its group or others can write {loose[0]}"
        fix = f"Run `{shlex.join(['chmod', 'go-w', *loose])}`. Deploy with umask 022."
        findings.problem("launcher", "launcher.replaceable", message, fix)


def _try(subject: Subject, path: str, python: str | None) -> None:
    name = subject.user.name
    with acting_as(subject.user):
        may_run = os.access(path, os.R_OK | os.X_OK, effective_ids=True)
        has_python = python is None or os.access(python, os.X_OK, effective_ids=True)
    if not may_run:
        raise subject.out_of_reach(path)
    other_python = (
        f"Run `queen vendor --python {vendor.DEFAULT_PYTHON}`, or name another Python "
        f"{single_file.OLDEST_PYTHON} or newer that {name} can run."
    )
    if not has_python:
        message = f"{name} cannot run {python}, which {path} needs"
        raise CheckFailed("launcher.python", message, other_python)
    for program in (path, *([python] if python else [])):
        subject.require_safe_for_root(program)
    finished = subject.runner.run([path, "--version"])
    if finished.exit_code:
        said, hint = finished.launcher_error()
        fix = hint or (other_python if python else f"Run it as {name} to see why.")
        raise CheckFailed("launcher.failed", f"{path} does not start the engine: {said}", fix)
