"""Which engine the app wants. With nothing to go by, there is no guess."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.given import Given
from queen_app.settings import PIN, VERSION, Settings
from queen_host.files import read_optional
from queen_manifests import limits, pins
from queen_manifests.errors import NoVersion, SettingsError, UnknownClient, VersionConflict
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
    if given and given[0] != lock.version:
        raise _conflict(locked, given, "Leave that setting out, or run `queen lock` with it.")
    if (client := client_choice(app)) and client[0] != lock.version:
        require_current_vendor(app)
        raise _conflict(locked, client, "Run `queen lock` and commit the lock.")
    return given or locked, lock


def require_agreement_with_composer(settings: Settings, wanted: Wanted) -> None:
    """Stricter than an install or a launch: every place that names a version must agree."""
    app = settings.app
    require_current_vendor(app)
    try:
        composers = client_choice(app) or composer_lock_choice(app)
    except UnknownClient:
        if not given_choice(settings):
            raise
        return
    if composers and composers[0] != wanted.version:
        hint = "Run `queen lock` and commit the lock." if wanted.lock else "Remove that setting."
        raise _conflict((wanted.version, wanted.origin), composers, hint)


def require_current_vendor(app: App) -> None:
    """A vendor folder from before `git pull` would make `queen lock` write the old version."""
    client = client_choice(app)
    try:
        listed = composer_lock_choice(app) if client else None
    except UnknownClient:
        return  # A client that is newer than our table speaks for itself.
    if client and listed and client[0] != listed[0]:
        raise _conflict(listed, client, "The vendor folder is out of date. Run `composer install`.")


def _conflict(first: Choice, second: Choice, hint: str) -> VersionConflict:
    message = f"{first[1]} wants engine {first[0]}, but {second[1]} wants {second[0]}"
    return VersionConflict("settings.version_conflict", message, hint)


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
