"""The version, the tree and the state directory, by the launcher's and the engine's own rules."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from queen_app import version as app
from queen_app.settings import (
    TRUSTED_OWNER,
    Settings,
)
from queen_host.folder import Folder
from queen_host.ownership import SUPERUSER, ancestors, require_private, shell_word
from queen_host.target import host_target
from queen_installer.doctor.findings import Findings
from queen_installer.lockfile import check_lock
from queen_installer.master import state
from queen_installer.master.errors import NoStatus
from queen_installer.users import User, acting_as, may_become
from queen_launcher.become import require_exec_mount
from queen_launcher.engine import Engine, open_engine
from queen_manifests.errors import CheckFailed, VersionConflict
from queen_manifests.wanted import Wanted


@contextmanager
def as_service_user(user: User, findings: Findings) -> Iterator[None]:
    if user.uid == os.geteuid() or may_become(user):
        with acting_as(user):
            yield
    else:
        findings.skipped("access", f"what {user.name} may open: run this as that user or as root")
        yield


def check_version(findings: Findings, settings: Settings) -> None:
    with findings.checking("host"):
        findings.ok("host", f"this host runs the {host_target().name} engine")
    with findings.checking("version"):
        wanted = app.resolve(settings)
        findings.ok("version", f"engine {wanted.version}, from {wanted.origin}")
    with findings.checking("lock"):
        if app.read_lock(settings) is None:
            findings.skipped("lock", "there is no lock; `queen lock` writes one")
        else:
            findings.ok("lock", f"the lock ({check_lock(settings).version}) agrees with Composer")


def check_engine(findings: Findings, settings: Settings, user: User) -> None:
    with findings.checking("engine"):
        path, target = settings.install_path(), host_target()
        wanted, owners = _wanted_despite_conflict(settings), settings.trusted_owners(user.uid)

        strangers: dict[int, str] = {}

        class Survey(Folder):
            """Notes an unsafe level and goes on, where the launcher would stop."""

            def admit(self, status: os.stat_result, path: str) -> None:
                with findings.checking("engine"):
                    if status.st_uid in self.owners:
                        super().admit(status, path)
                    else:
                        strangers.setdefault(status.st_uid, path)

        with suppress(FileNotFoundError), Survey(path, owners) as top:
            with findings.checking("engine"):
                require_exec_mount(top)
            with (
                findings.checking("engine"),
                suppress(FileNotFoundError),
                top.child(wanted.version) as folder,
            ):
                Engine(folder, wanted, target).folder.close()
        for uid, first in strangers.items():
            message = f"{first} belongs to {User.of(uid).name}, whom {user.name} does not trust"
            fix = f"If that is your deploy user, set {TRUSTED_OWNER.variable}={uid}. If not, "
            fix += "remove the tree and install it again."
            findings.problem("engine", "filesystem.owner", message, fix)
        if strangers:
            return
        with open_engine(path, owners, wanted, target) as engine:
            if os.geteuid() == user.uid and not any(p.check == "engine" for p in findings.problems):
                check_runnable(findings, "engine", engine.path, user)
            findings.ok("engine", f"{engine.path} is intact, and trusted for {user.name}")


def check_runnable(findings: Findings, check: str, path: str, user: User) -> None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK, effective_ids=True)):
        fix = "Put it where that user can read and execute it. `queen vendor` makes a launcher."
        findings.problem(check, "filesystem.denied", f"{user.name} cannot run {path}", fix)


def check_state(findings: Findings, path: str, user: User, *, is_prepared: bool) -> None:
    """With `is_prepared`, the service manager makes the directory."""
    with findings.checking("state"):
        nearest = path
        while not os.path.exists(os.path.dirname(nearest)):
            nearest = os.path.dirname(nearest)
        for status, folder in ancestors(nearest, SUPERUSER | {user.uid}):
            with findings.checking("state"), state.refusing_ancestor(path):
                require_private(status, folder, SUPERUSER | {user.uid})
        if os.path.lexists(path):
            _check_state_files(findings, path, user)
        elif not is_prepared and os.geteuid() == user.uid:
            parent = os.path.dirname(nearest)
            if not os.access(parent, os.W_OK | os.X_OK, effective_ids=True):
                message = f"{path} does not exist, and {user.name} cannot create it"
                fix = f"Run `install -d -m 0700 -o {shell_word(user.name)} {shell_word(path)}`."
                raise NoStatus("state.missing", message, fix)
        findings.ok("state", f"the engine accepts {path} as its state directory")


def _check_state_files(findings: Findings, path: str, user: User) -> None:
    state.require_dedicated(path)
    if (owner := os.lstat(path).st_uid) != user.uid:
        # Not a chown for each file: a running master stops when control.lock changes hands.
        theirs = User.of(owner).name
        message = f"{path} belongs to {theirs}, but the service runs as {user.name}"
        fix = f"Run the service as {theirs}. Or stop the master, and then remove that folder."
        raise CheckFailed("state.owner", message, fix)
    with findings.checking("state"):
        state.require_exact(os.lstat(path), path, user.uid, stat.S_IFDIR | 0o700)
    for name in (*state.LIMITS, state.CONTROL_LOCK):
        file = os.path.join(path, name)
        if os.path.lexists(file):
            with findings.checking("state"):
                state.require_exact(os.lstat(file), file, user.uid, stat.S_IFREG | 0o600)


def _wanted_despite_conflict(settings: Settings) -> Wanted:
    """A lock that is behind should not hide what is wrong with the engine that it names."""
    try:
        return app.resolve(settings)
    except VersionConflict:
        if lock := app.read_lock(settings):
            return app.wanted_as(settings, (lock.version, settings.app.lock), lock)
        raise
