"""Which engine the app wants. With nothing to go by, there is no guess."""

from __future__ import annotations

from typing import NoReturn

from queen_app.app import App
from queen_app.given import Given
from queen_app.settings import VERSION, Settings
from queen_launcher import release
from queen_manifests import limits
from queen_manifests.composer_lock import engine_for
from queen_manifests.errors import SettingsError, UnknownClient, VersionConflict
from queen_manifests.lock import Lock
from queen_manifests.values import Sha256
from queen_manifests.wanted import Wanted

Choice = release.Choice


def resolve(settings: Settings) -> Wanted:
    choice, lock = choose(settings)
    return wanted_as(settings.app, choice, lock, settings.pins())


def wanted_as(app: App, choice: Choice, lock: Lock | None, given: list[Given[Sha256]]) -> Wanted:
    digests = {app.lock: lock.manifest_sha256} if lock else {}
    return Wanted(*choice, lock, digests | {pin.origin: pin.value for pin in given})


def choose(settings: Settings) -> tuple[Choice, Lock | None]:
    app = settings.app
    app.require()
    given, lock = given_choice(settings), read_lock(app)
    try:
        choice = release.named_engine(
            app.path, app.vendor, given, lock, app.beliefs.read
        ) or composer_lock_choice(app)
    except VersionConflict:
        require_current_vendor(app)
        raise
    return choice or no_version(app), lock


def no_version(app: App) -> NoReturn:
    raise release.no_version(app.path)


def require_current_vendor(app: App) -> None:
    """A vendor folder from before `git pull` would make `queen lock` write the old version."""
    client = client_choice(app)
    try:
        listed = composer_lock_choice(app) if client else None
    except UnknownClient:
        return  # A client that is newer than our table speaks for itself.
    if client and listed and client[0] != listed[0]:
        raise release.conflict(
            listed, client, "The vendor folder is out of date. Run `composer install`."
        )


def read_lock(app: App) -> Lock | None:
    return release.lock_in(app.path, app.beliefs.read)


def require_lock(app: App, wanted: Wanted) -> Lock:
    if wanted.lock is None:
        message = f"there is no lock at {app.lock}"
        raise SettingsError("settings.lock_missing", message, release.RELOCK)
    return wanted.lock


def given_choice(settings: Settings) -> Choice | None:
    given = settings.get(VERSION)
    return (given.value, given.origin) if given else None


def client_choice(app: App) -> Choice | None:
    return release.client_in(app.vendor, app.beliefs.read)


def composer_lock_choice(app: App) -> Choice | None:
    found = app.beliefs.read(app.composer.lock, limits.COMPOSER_LOCK)
    version = engine_for(found.data, found.path) if found else None
    return (version, app.composer.lock) if version else None
