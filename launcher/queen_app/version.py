"""Which engine the app wants. With nothing to go by, there is no guess."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.given import Given
from queen_app.settings import PIN, VERSION, Settings
from queen_host.files import read_optional
from queen_manifests import limits, pins
from queen_manifests.errors import NoVersion, SettingsError
from queen_manifests.values import Sha256, Version
from queen_manifests.wanted import Wanted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queen_manifests.lock import Lock

# A version, and where it came from.
Choice = tuple[Version, str]


def resolve(settings: Settings) -> Wanted:
    choice, lock = _choose(settings)
    return wanted_as(settings.app, choice, lock, settings.pins())


def resolve_at_launch(settings: Settings) -> Wanted:
    """The app's own pins bind installs only. Releases share an env file, and must roll back."""
    choice, lock = _choose(settings)
    pin = settings.given(PIN)
    return wanted_as(settings.app, choice, lock, [pin] if pin else [])


def wanted_as(app: App, choice: Choice, lock: Lock | None, given: list[Given[Sha256]]) -> Wanted:
    digests = {app.lock: lock.manifest_sha256} if lock else {}
    return Wanted(*choice, lock, digests | {pin.origin: pin.value for pin in given})


def _choose(settings: Settings) -> tuple[Choice, Lock | None]:
    app = settings.app
    app.require()
    given, lock = given_choice(settings), read_lock(app)
    if lock is None:
        return given or client_choice(app) or composer_lock_choice(app) or no_version(app), None
    locked = lock.version, app.lock
    for other in (given, client_choice(app)):
        if other and other[0] != lock.version:
            from queen_app.agreement import lock_conflict

            raise lock_conflict(app, locked, other, other is given)
    return given or locked, lock


def no_version(app: App) -> Choice:
    raise NoVersion(
        "settings.no_version",
        f"nothing in {app.path} says which engine it needs: it has no {pins.LOCK_NAME}, and "
        f"Composer has no {pins.CLIENT} there",
        "Run this in your Laravel app after `composer install`, or name the app with --app-dir.",
    )


def read_lock(app: App) -> Lock | None:
    if found := read_optional(app.lock, limits.LOCK):
        from queen_manifests.lock import Lock

        return Lock.parse(found.data, app.lock)
    return None


def require_lock(app: App, wanted: Wanted) -> Lock:
    if wanted.lock is None:
        message = f"there is no lock at {app.lock}"
        raise SettingsError("settings.lock_missing", message, "Run `queen lock` and commit it.")
    return wanted.lock


def given_choice(settings: Settings) -> Choice | None:
    given = settings.get(VERSION)
    return (given.value, given.origin) if given else None


def client_choice(app: App) -> Choice | None:
    found = read_optional(os.path.join(app.client, pins.CLIENT_PIN_FILE), limits.PHP)
    return (pins.client_pin(found.data, found.path), found.path) if found else None


def composer_lock_choice(app: App) -> Choice | None:
    if found := read_optional(app.composer.lock, limits.COMPOSER_LOCK):
        from queen_manifests.composer_lock import engine_for

        if version := engine_for(found.data, found.path):
            return version, found.path
    return None
