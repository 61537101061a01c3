"""What every service definition says, whatever its format."""

from __future__ import annotations

import os
import re
import shutil
import sys
from contextlib import suppress
from typing import NamedTuple

from queen_app.app import STORAGE_VARIABLE
from queen_app.given import Given, Setting, Source
from queen_app.settings import (
    INSTALL_PATH,
    PIN,
    STATE_DIR,
    TRUSTED_OWNER,
    VERSION,
    Settings,
)
from queen_installer.master.state import require_dedicated, state_path
from queen_installer.master.timing import STOP_MARGIN, Timing, from_status
from queen_installer.users import User
from queen_installer.vendoring import vendor
from queen_manifests.errors import QueenError, SettingsError, quoted
from queen_manifests.receipt import BINARY_NAME

DEFAULT_USER = "www-data"


class Plan(NamedTuple):
    """Its paths are absolute and keep their links, so that `current` is followed at each start."""

    name: str
    user: str
    app: str
    launcher: str
    php: str
    environment: dict[str, str]
    storage: str
    install_path: str
    state_dir: str
    grace: int
    process_limit: int | None

    @property
    def command(self) -> list[str]:
        return [self.launcher, "--php", self.php, "--artisan", os.path.join(self.app, "artisan")]

    @property
    def stop_deadline(self) -> int:
        return self.grace + STOP_MARGIN


def make_plan(
    settings: Settings,
    *,
    name: str,
    user: str | None,
    php: str | None,
    launcher: str | None,
    fallback_launcher: str | None,
    grace: int | None,
) -> Plan:
    app = unresolved(settings.app.as_given)
    state_dir = state_path(settings, app)
    require_text(state_dir)
    require_dedicated(state_dir)
    environment = _environment(settings)
    storage = os.path.join(app, environment.get(STORAGE_VARIABLE, "storage"))
    tree = environment.get(INSTALL_PATH.variable)
    if tree is None:
        in_dotenv = settings.get(INSTALL_PATH)
        tree = in_dotenv.value if in_dotenv else os.path.join(storage, "queen-supervisor-bin")
    timing = _timing(state_dir, grace)
    plan = Plan(
        Given(name, "--name").parsed(_name),
        Given(user or _default_user(state_dir), "--user").parsed(_user),
        app,
        unresolved(launcher) if launcher else _launcher(settings, app, fallback_launcher),
        unresolved(php) if php and "/" in php else php or shutil.which("php") or "php",
        environment,
        os.path.normpath(storage),
        os.path.normpath(os.path.join(app, tree)),
        state_dir,
        timing.grace(grace)[0],
        timing.process_limit,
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
                "A service definition cannot carry it. Use another name.",
            )


def unresolved(path: str) -> str:
    """Make a path absolute as the shell sees it: getcwd() would resolve `current`."""
    logical = os.path.normpath(os.path.join(os.environ.get("PWD", ""), path))
    if os.path.isabs(logical) and os.path.realpath(logical) == os.path.realpath(path):
        return logical
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)


def _environment(settings: Settings) -> dict[str, str]:
    """Carry what the launcher cannot find for itself. It reads each release's own `.env`."""
    settings.install_path()  # Refuses what the launcher would.
    environment = {}
    carried: tuple[Setting[object], ...] = (INSTALL_PATH, VERSION, PIN, TRUSTED_OWNER, STATE_DIR)
    for setting in carried:
        if given := settings.given(setting):
            is_typed_path = setting is INSTALL_PATH and given.source is Source.OPTION
            text = str(given.value)
            environment[setting.variable] = unresolved(text) if is_typed_path else text
    if storage := settings.environ.get(STORAGE_VARIABLE, "").strip():
        environment[STORAGE_VARIABLE] = storage
    # A deploy user who writes the unit for a tree of their own means it to be trusted.
    with suppress(OSError):
        if 0 != os.geteuid() == os.lstat(settings.install_path()).st_uid:
            environment.setdefault(TRUSTED_OWNER.variable, str(os.geteuid()))
    return environment


def _timing(state_dir: str, grace: int | None) -> Timing:
    try:
        return from_status(state_dir)
    except QueenError as error:
        if grace is not None or not os.path.lexists(state_dir):
            return Timing()
        # Falling back to the stock grace could cut a longer drain short.
        raise SettingsError(
            "settings.shutdown_grace",
            f"cannot read the master's shutdown_grace: {error.message}",
            f"{error.hint} Or pass --shutdown-grace.",
        ) from None


def _launcher(settings: Settings, app: str, fallback: str | None) -> str:
    if vendor.occupant(vendor.default_path(settings.app.path)) == "ours":
        return vendor.default_path(app)
    if fallback:
        return fallback
    for folder in (os.path.dirname(sys.argv[0]), os.path.dirname(sys.executable)):
        if os.path.isfile(path := os.path.join(folder, BINARY_NAME)):
            return os.path.abspath(path)
    message = "there is no vendored launcher, and none beside this command"
    raise SettingsError("settings.launcher", message, "Run `queen vendor`, or pass --launcher.")


def _default_user(state_dir: str) -> str:
    with suppress(OSError):
        if uid := os.lstat(state_dir).st_uid:  # Jobs run as root only if that is asked for.
            return User.of(uid).name
    return DEFAULT_USER


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise ValueError(f"{quoted(text)} is not up to 63 lowercase letters, digits and hyphens")
    return text


def _user(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}", text):
        raise ValueError(f"{quoted(text)} is not a user's name or uid")
    return text
