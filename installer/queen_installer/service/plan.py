"""What a service's definition says, whatever its format."""

from __future__ import annotations

import os
import re
import shutil
from typing import NamedTuple

from queen_app.app import LAYOUT_VARIABLES
from queen_app.given import Given, Place, Setting
from queen_app.settings import (
    APP_DIR,
    INSTALL_PATH,
    PIN,
    STATE_DIR,
    TRUSTED_OWNER,
    VERSION,
    Settings,
)
from queen_installer.master.artisan import Runner
from queen_installer.master.directory import spare_directory
from queen_installer.master.timing import STOP_MARGIN
from queen_installer.service import installed, site
from queen_installer.service.account import LOGIN_VARIABLES, environment_of, likely_user
from queen_installer.service.unit import SERVICE_PATH, Manager, Unit
from queen_installer.system.users import User
from queen_manifests.errors import SettingsError, quoted

DEFAULT_NAME = "queen-supervisor"
# The engine ends its own drain, so a long deadline costs little and outlasts a raised grace.
LEAST_DEADLINE = 3600
_CARRIED: tuple[Setting[object], ...] = (INSTALL_PATH, VERSION, PIN, TRUSTED_OWNER, STATE_DIR)
CARRIED_VARIABLES = (*(setting.variable for setting in _CARRIED), *LAYOUT_VARIABLES)


class Choices(NamedTuple):
    """What the user said. The rest comes from the app's present service, and then from the app."""

    manager: Manager
    user: str | None = None
    php: str | None = None
    name: str | None = None
    launcher: str | None = None
    shutdown_grace: int | None = None


class Plan(NamedTuple):
    """Its paths are absolute and keep their links, so that `current` is followed at each start."""

    name: str
    user: str
    app: str
    launcher: str
    php: str
    environment: dict[str, str]
    # What the service gets from elsewhere: its PATH, and drop-ins that stay in force.
    inherited: dict[str, str]
    grace: int
    # The definition that this one takes the place of.
    existing: Unit | None

    @property
    def arguments(self) -> list[str]:
        return ["--php", self.php, "--artisan", os.path.join(self.app, "artisan")]

    @property
    def stop_deadline(self) -> int:
        return stop_deadline(self.grace)

    @property
    def settings(self) -> Settings:
        """As the service will find them."""
        return Settings(
            {APP_DIR.name: self.app}, self.inherited | self.environment, any_dotenv=True
        )

    def with_grace(self, grace: int | None) -> Plan:
        return self._replace(grace=max(self.grace, grace or 0))

    def without(self, variable: str) -> Plan:
        environment = {name: v for name, v in self.environment.items() if name != variable}
        return self._replace(environment=environment)

    def runner(self) -> Runner:
        settings, user = self.settings, Given(self.user, "the service's user").parsed(User.parse)
        # Root is never our guess: it was asked for, or the service has it already.
        return Runner(settings.app, user, self.php, environment_of(user, settings.environ), True)


def stop_deadline(grace: int) -> int:
    return max(LEAST_DEADLINE, grace + STOP_MARGIN)


def make_plan(settings: Settings, choices: Choices) -> Plan:
    settings.app.require()
    services = installed.find_services(settings.app)
    existing = _choose(services, choices)
    app = site.live_path(settings.app)
    kept = installed.without_drop_ins(existing).own_environment if existing else {}
    environment = {name: kept[name] for name in CARRIED_VARIABLES if name in kept}
    environment |= carried(settings)
    present = existing.environment if existing else {"PATH": SERVICE_PATH}
    inherited = {k: v for k, v in present.items() if k not in (*environment, *LOGIN_VARIABLES)}
    live = Settings({APP_DIR.name: app}, inherited | environment, any_dotenv=True)
    live.trees()  # Refuses what the launcher would.
    user = choices.user or (existing.user if existing else likely_user(live))
    launcher = os.path.join(app, os.path.relpath(live.app.service_launcher, live.app.path))
    plan = Plan(
        existing.name if existing else _free_name(live, choices),
        Given(user, "--user").parsed(_user),
        app,
        site.unresolved(choices.launcher) if choices.launcher else os.path.normpath(launcher),
        _php(choices.php, existing),
        environment,
        inherited,
        choices.shutdown_grace or 0,
        existing,
    )
    require_text(*(value for value in plan if isinstance(value, str)), *environment.values())
    return plan


def require_text(*values: str) -> None:
    """No format can carry a line break as text, and any of them would take it for a new key."""
    for value in values:
        if not value.isprintable():
            raise SettingsError(
                "settings.invalid",
                f"{quoted(value)} holds a newline or another character that is not printable",
                "A service's definition cannot carry it. Use another name.",
            )


def _choose(services: list[Unit], choices: Choices) -> Unit | None:
    ours = [unit for unit in services if unit.manager == choices.manager]
    return next((unit for unit in ours if choices.name in (None, unit.name)), None)


def carried(settings: Settings) -> dict[str, str]:
    """Carry what the launcher cannot find for itself. It reads each release's own files."""
    found = {name: settings.environ.get(name, "").strip() for name in LAYOUT_VARIABLES}
    for setting in _CARRIED:
        if given := settings.given(setting):
            is_typed_path = setting is INSTALL_PATH and given.source is Place.OPTION
            text = str(given.value)
            found[setting.variable] = site.unresolved(text) if is_typed_path else text
    return {name: value for name, value in found.items() if value}


def _php(given: str | None, existing: Unit | None) -> str:
    """By its full path, as the service's PATH is not the shell's."""
    if not given and existing:
        php = existing.php or "php"
        return shutil.which(php, path=existing.environment["PATH"]) or php
    if given and "/" in given:
        return site.unresolved(given)
    found = shutil.which(given or "php")
    return os.path.abspath(found) if found else given or "php"


def _free_name(live: Settings, choices: Choices) -> str:
    """A host's second site is named as its state directory is."""
    if choices.name:
        return Given(choices.name, "--name").parsed(_name)
    if not installed.is_taken(choices.manager, DEFAULT_NAME):
        return DEFAULT_NAME
    return os.path.basename(spare_directory(live.app))


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?", text):
        raise ValueError(f"{quoted(text)} is not up to 64 lowercase letters, digits, . and -")
    return text


def _user(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}", text):
        raise ValueError(f"{quoted(text)} is not a user's name or uid")
    return text
