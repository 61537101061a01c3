"""An app's master, found with as little work as possible: a probe runs every few seconds."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING

from queen_app.app import LAYOUT_VARIABLES
from queen_app.beliefs import ANYTHING, Beliefs
from queen_app.given import Given
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_installer.gate import as_root
from queen_installer.gate.decide import Gate
from queen_installer.master import holder
from queen_installer.master.errors import OtherApp
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master, attempts
from queen_installer.master.state import missing, require_safe_above
from queen_installer.site import config_cache
from queen_installer.site.releases import runs_app
from queen_installer.system.paths import ROOT, absolute, only_root_writes, trail
from queen_installer.system.reporter import SILENT, Reporter
from queen_installer.system.users import User
from queen_manifests.documents import text
from queen_manifests.errors import quoted

if TYPE_CHECKING:
    from queen_installer.site.managers.interface import Service


def as_found(
    app: str,
    environ: Mapping[str, str],
    options: Mapping[str, str | None] = {},
    beliefs: Beliefs = ANYTHING,
) -> Settings:
    """Return the settings that Laravel finds, when it is run in `app` with `environ`."""
    return Settings({**options, APP_DIR.name: app}, environ, beliefs._replace(needs_env_file=False))


def state_directory(settings: Settings, *, is_asked: bool = False) -> str:
    """Return the caller's own choice if it `is_asked` for, else the one that Laravel finds."""
    return (not is_asked and config_cache.state_directory(settings.app)) or settings.state_dir()


def plain(path: str) -> str:
    """Return a path of the app's in the form that root takes from a child, or refuse it."""
    given = Given("/" + os.path.normpath(path).lstrip("/"), f"the path {quoted(path)}")
    return given.parsed(absolute)


def locate(caller: Settings, find: Callable[[Mapping[str, str]], str] | None = None) -> str:
    """Return the state directory. The managers are asked only what the app's files leave open."""
    if caller.given(STATE_DIR):
        return caller.state_dir()
    find = find or (lambda environ: _found_with(caller, environ))
    if os.path.lexists(path := find(caller.environ)):
        return path
    defined = next((each.environment for each in _services_of(caller.app.path)), {})
    if STATE_DIR.variable not in defined:
        return path
    return find({k: v for k, v in defined.items() if k in (STATE_DIR.variable, *LAYOUT_VARIABLES)})


def locate_with_owner(gate: Gate, seconds: float = 0) -> tuple[str, User]:
    """Return the state directory, and whom to be in it. Wait this long for it to appear."""
    caller = gate.caller
    if not gate.is_privileged:
        return locate(caller), User.of(os.geteuid())

    def find_as_owner(environ: Mapping[str, str]) -> str:
        return gate.run_as(
            gate.folder_owner if gate.release_owner.is_me else gate.release_owner,
            lambda _: {"path": _found_with(caller, environ)},
            lambda reply: text(reply, "path", absolute),
            SILENT,
        )

    path = locate(caller, find_as_owner)
    if not any(os.path.lexists(path) for _ in attempts(seconds)):
        raise missing(path)
    return path, _owner_of(path, gate)


def master_of(caller: Settings, state_dir: str, reporter: Reporter = SILENT) -> Master:
    app = caller.app.path

    def is_started_by_its_service(master: Holder) -> bool:
        return any(each.runs(master) for each in _services_of(app))

    if caller.given(STATE_DIR) and not os.path.exists(f"{app}/artisan"):
        return Master(state_dir, reporter=reporter)  # Outside any app's folder, any master will do.
    return master_in(state_dir, app, is_started_by_its_service, reporter)


def master_in(
    state_dir: str,
    app: str,
    is_started_by_its_service: Callable[[Holder], bool],
    reporter: Reporter,
) -> Master:
    """Return the master in a state directory, which refuses to be another app's."""
    accepted: set[int] = set()

    def require_ours(master: Holder) -> None:
        is_in_doubt = master.pid not in accepted
        if is_in_doubt and runs_app(master, app) is False and not is_started_by_its_service(master):
            raise _another_apps(
                f"the master in {state_dir} (PID {master.pid}) belongs to another app: it runs "
                f"{master.release}, which does not share its owner and storage with {app}"
            )
        accepted.add(master.pid)

    return Master(state_dir, require_ours, reporter)


def _found_with(caller: Settings, environ: Mapping[str, str]) -> str:
    beliefs = as_root.beliefs()._replace(vet=ANYTHING.vet)  # The path is judged by `_owner_of`.
    return plain(state_directory(as_found(caller.app.path, environ, beliefs=beliefs)))


def _owner_of(path: str, gate: Gate) -> User:
    """Return a state directory's owner, unless someone else could be pointing root at them."""
    way, app = trail(path), gate.caller.app
    owner = User.of(os.lstat(path).st_uid)

    @cache
    def masters() -> list[Holder]:  # The kernel takes a while to list its locks.
        return [m for m in holder.all_visible() if (m.state_dir, m.uid) == (way.real, owner.uid)]

    files = (app.env_file, app.config_file, app.config_cache)
    is_walked = (end := way.entries.get(way.real)) and end.st_uid == owner.uid and not way.links
    is_in_the_app = is_walked and way.real.startswith(f"{app.path}/")
    if not (
        gate.caller.given(STATE_DIR)
        or (is_in_the_app and (owner.uid or way.redirectors <= ROOT))
        or (owner.uid and owner in (gate.folder_owner, gate.release_owner))
        or way.redirectors.union(*(trail(file).writers for file in files)) <= ROOT | {owner.uid}
        or any(runs_app(master, app.path) for master in masters())
        or any(s.uid == owner.uid and only_root_writes(*s.files) for s in _services_of(app.path))
    ):
        if is_in_the_app:
            require_safe_above(path, owner.uid)  # That is the likelier cause.
        raise _another_apps(
            f"the app names the state directory {path}, which belongs to {owner.name}, and nothing "
            "shows that this user runs the app",
            f" If it is the right one, pass {STATE_DIR.option}.",
        )
    # Linux shows a process's folder and variables only to one with the same group too.
    return owner._replace(gid=masters()[0].gid) if owner.uid and masters() else owner


def _another_apps(message: str, more: str = "") -> OtherApp:
    hint = f"Give each app a state directory of its own, by {STATE_DIR.variable} in its .env."
    return OtherApp("state.other_app", message, hint + more)


def _services_of(app: str) -> list[Service]:
    from queen_installer.site import services  # A probe pays for every import.

    return services.find(app).ours
