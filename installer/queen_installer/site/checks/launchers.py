"""The launcher that the service starts: is it ours, unedited, out of a job's reach, and working?"""

from __future__ import annotations

import os
import shlex
import stat
from importlib.util import find_spec
from pathlib import Path

from queen_app.app import App
from queen_installer.gate.hints import as_user
from queen_installer.site import preflight, releases
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site
from queen_installer.vendoring import single_file, vendor
from queen_manifests.errors import CheckFailed, FileSystemError

_BIN_QUEEN = "bin/queen"


def check_files(it: Inspection) -> None:
    app = it.site.app
    own = filter(os.path.lexists, (app.service_launcher, app.launcher))
    for path in [it.site.launcher] if it.site.launcher else own:
        with it.findings.checking("launcher"):
            _check_file(it, path)
    if os.path.lexists(program := os.path.join(app.path, _BIN_QUEEN)):
        _check_writers(it, program)  # Our hints have root run it.


def check_start(it: Inspection) -> None:
    site, app = it.site, it.site.app
    path = site.launcher or next(
        filter(os.path.lexists, (app.service_launcher, app.launcher)), None
    )
    if site.service and site.service.command.runs_a_master and not site.launcher:
        it.findings.not_proved(f"{site.service.name} does not start Queen's engine by a launcher")
    elif path is None or ("/" in path and not os.path.lexists(path)):
        message = f"the launcher {path or app.service_launcher} is not there"
        raise CheckFailed("launcher.missing", message, f"Run `{install_command(app)}`.")
    elif not it.can_act or it.findings.has_problem("version", "engine", "launcher"):
        it.findings.not_proved(f"{path} was not tried")
    else:
        is_ours = vendor.occupant(path) == "ours"
        _require_runnable(site, path, vendor.interpreter_of(path) if is_ours else None)
        preflight.require_launcher(site.runner, path)
        it.started = path
        if is_ours:
            it.findings.ok(f"{path} starts the engine")
        else:
            it.findings.not_proved(f"{path} starts an engine, but is not this tool's launcher")


def check_other_releases(it: Inspection) -> None:
    """After a rollback to one without it, the service would have nothing to start."""
    if it.site.launcher == it.site.app.service_launcher:
        for release in releases.other_releases(it.site.app):
            if vendor.occupant(release.service_launcher) != "ours":
                message = f"a rollback to {release.path} would have no launcher to start"
                it.findings.note(message, f"To allow one, run `{install_command(release)}`.")


def install_command(release: App) -> str:
    """`bin/queen` cannot install with no lock. The launcher alone starts an engine in storage."""
    can_install = os.path.lexists(release.lock) or find_spec("sigstore") is not None
    words = ["supervisor-install" if can_install else "vendor", "--app-dir", release.path]
    return as_user(release.owner, ["queen", *words])


def require_in_reach(site: Site, file: str) -> None:
    """Open only what is ours. A folder above it may be closed for good reason."""
    if os.access(file, os.R_OK | os.X_OK):
        return
    real, name = Path(os.path.realpath(file)), site.user.name
    shut = next((up for up in (*reversed(real.parents), real) if not os.access(up, os.X_OK)), real)
    tops = (Path(top) for top in (site.app.bin, site.app.release_tree))
    tops = (top for top in tops if top.is_relative_to(site.release))
    if top := next((top for top in tops if shut.is_relative_to(top)), None):
        words = ["chmod", "0755", str(real)] if shut == real else ["chmod", "-R", "go+rX", str(top)]
        fix = f"Run `{_as_owner(site, words)}`."
    else:
        fix = f"If {name} is the right user for the workers, give it access to {shut}."
    raise FileSystemError("filesystem.denied", f"{name} cannot run {file}", fix)


def _check_file(it: Inspection, path: str) -> None:
    app, occupant = it.site.app, vendor.occupant(path)
    is_apps = path in (app.launcher, app.service_launcher)
    if occupant == "nothing":
        return
    if occupant == "composer":
        _check_composers(it, path)
        return
    if occupant == "other" and is_apps:
        message = f"{path} is not this tool's launcher, so it may not verify the engine"
        raise CheckFailed("launcher.overwritten", message, "Run `queen vendor --force`.")
    reinstall = install_command(app) if is_apps else f"queen vendor --output {shlex.quote(path)}"
    if occupant == "ours" and not vendor.is_current(path):
        message = f"{path} was edited, or was written by another version of this tool"
        raise CheckFailed("launcher.stale", message, f"Run `{reinstall}`.")
    recorded, named = vendor.start_of(path, app, it.site.environ).trees(), it.site.settings.trees()
    if (
        is_apps
        and not app.lacks_env_file
        and [*map(os.path.realpath, recorded)] != [*map(os.path.realpath, named)]
    ):
        message = f"the app's install path has changed since {path} was written"
        raise CheckFailed("launcher.stale", message, f"Run `{reinstall}`.")
    _check_writers(it, path)
    if it.site.launcher == app.launcher:
        message = f"the service starts {path}, which Composer replaces when it updates the client"
        it.findings.note(message, f"Run `{it.install_command}`.")


def _check_composers(it: Inspection, path: str) -> None:
    """Queen's launcher looks only in Queen's place, or where the variable says."""
    site, app = it.site, it.site.app
    tree = Path(site.settings.trees()[-1])
    message = f"Composer has put Queen's launcher at {path}"
    fix = f"Run `{install_command(app)}` now, and after each change of the client."
    if site.launcher is None and vendor.occupant(app.service_launcher) == "ours":
        it.findings.note(f"{message}. A service must start {app.service_launcher}", fix)
    elif any(tree.glob("*/*/receipt.json")):
        message += ", which does not check the engine against the lock or a pin"
        it.findings.problem("launcher.overwritten", message, fix)
    else:
        message += f", which looks in {tree} and finds no engine, so nothing will start"
        it.findings.problem("launcher.overwritten", message, fix)


def _check_writers(it: Inspection, path: str) -> None:
    """A job that can replace the launcher can undo its checks, and one that can replace
    `bin/queen` gets root at the next `sudo`. The release's own owner can do both anyway.
    """
    user, top = it.site.user, Path(it.site.release)
    is_another = it.can_act and user.uid not in (0, top.stat().st_uid, it.site.app.owner)
    real = Path(os.path.realpath(path))
    inside = [folder for folder in Path(path).parents if folder.is_relative_to(top)]
    loose, owned = [], []
    for level in dict.fromkeys(Path(os.path.realpath(up)) for up in (real, real.parent, *inside)):
        found = level.stat()
        is_open = found.st_mode & stat.S_IWOTH or (is_another and os.access(level, os.W_OK))
        if is_another and found.st_uid == user.uid:
            owned.append(str(level))
        elif is_open and not found.st_mode & stat.S_ISVTX:
            loose.append(str(level))
    if owned:
        message = f"a job could replace {path}, because {owned[0]} belongs to {user.name}"
        fix = f"Deploy a new release, and give {user.name} only storage and bootstrap/cache."
        it.findings.problem("launcher.replaceable", message, fix)
    elif loose:
        message = f"a job could replace {path}, because its group or others can write {loose[0]}"
        fix = f"Run `{_as_owner(it.site, ['chmod', 'go-w', *loose])}`. Deploy with umask 022."
        if not all(Path(level).is_relative_to(top) for level in loose):
            fix = "Keep it where only its owner can write."  # A symlink has chosen that place.
        it.findings.problem("launcher.replaceable", message, fix)


def _require_runnable(site: Site, path: str, python: str | None) -> None:
    if "/" in path:
        require_in_reach(site, path)
    if python and not os.access(python, os.X_OK):
        raise CheckFailed(
            "launcher.python",
            f"{site.user.name} cannot run {python}, which {path} needs",
            f"Run `queen vendor --python {vendor.DEFAULT_PYTHON}`, or name another Python "
            f"{single_file.OLDEST_PYTHON} or newer that {site.user.name} can run.",
        )


def _as_owner(site: Site, words: list[str]) -> str:
    return as_user(site.app.owner, words)
