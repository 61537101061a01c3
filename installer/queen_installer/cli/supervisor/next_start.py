"""How the next master will be started: as the app's service says, or else as the last one was."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.given import Given
from queen_app.settings import Settings
from queen_installer.master.artisan import Runner
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master
from queen_installer.master.restart import Service
from queen_installer.service.account import environment_of, likely_user
from queen_installer.service.installed import find_services
from queen_installer.service.managers import manager_of
from queen_installer.service.plan import CARRIED_VARIABLES
from queen_installer.service.site import is_same_app, live_path
from queen_installer.service.unit import Unit
from queen_installer.system.users import User
from queen_manifests.errors import SettingsError


def find_service(master: Master, settings: Settings, php: str | None) -> Service:
    app = settings.app
    app.require()
    if php and "/" in php:
        php = os.path.abspath(php)
    seen = master.in_charge().running()
    holder = seen.holder if seen else None
    previous = holder.release if holder else None
    if units := find_services(app):
        live = (unit for unit in units if os.path.realpath(unit.app or "") == app.path)
        return _as_defined(next(live, units[0]), app, php, previous)
    launcher = app.service_launcher if os.path.lexists(app.service_launcher) else app.launcher
    runner = _as_before(holder, app, php) or _guess(settings, php)
    return Service(runner, launcher, previous, live_path(app))


def _as_defined(unit: Unit, app: App, php: str | None, previous: str | None) -> Service:
    user = Given(unit.user, f"the user in {unit.file}").parsed(User.parse)
    environ = environment_of(user, unit.environment)
    runner = Runner(app, user, php or unit.php or "php", environ, is_proven=True)
    manager = manager_of(unit.manager, unit.name)
    commands = manager.log_command, manager.start_command
    fix = unit.fix(unit.restart_line) if unit.restart_line else None
    return Service(runner, unit.launcher, previous, str(unit.app), *commands, fix)


def _as_before(holder: Holder | None, app: App, php: str | None) -> Runner | None:
    """A link or a setting must not make root run this app as the user of another's master."""
    if holder is None or not is_same_app(App(holder.release, holder.environ), app):
        return None
    user = User.of(holder.uid)
    return Runner(app, user, php or holder.php or "php", holder.environ, is_proven=True)


def _guess(settings: Settings, php: str | None) -> Runner:
    app, user, environ = settings.app, User.of(os.geteuid()), dict(settings.environ)
    if user.uid == 0:
        used = next(filter(os.path.exists, (settings.state_dir(), app.storage)), app.path)
        is_owners = os.stat(used).st_uid == app.owner
        user = User.of(app.owner) if is_owners else _likely(settings)
    if user.uid != os.geteuid():
        # Root's other variables may hold its secrets.
        kept = {name: environ[name] for name in ("PATH", *CARRIED_VARIABLES) if name in environ}
        environ = environment_of(user, kept)
    return Runner(app, user, php or "php", environ)


def _likely(settings: Settings) -> User:
    try:
        return Given(likely_user(settings), "the workers' user").parsed(User.parse)
    except SettingsError as error:
        error.hint = "Run this as the user that the workers run as."
        raise
