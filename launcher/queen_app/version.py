"""Which engine the app wants: its version, and the digests that it is held to."""

from __future__ import annotations

import os

from queen_app.settings import PIN, VERSION, Settings
from queen_host.files import read_optional
from queen_manifests import limits, pins
from queen_manifests.errors import SettingsError, VersionConflict
from queen_manifests.values import Version
from queen_manifests.wanted import Wanted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queen_manifests.lock import Lock

# A version, and where it came from.
Choice = tuple[Version, str]
OWN_CHOICE: Choice = (pins.OWN_PIN, "the installer's own pin")


def wanted_as(settings: Settings, choice: Choice, lock: Lock | None) -> Wanted:
    digests = {settings.app.lock: lock.manifest_sha256} if lock else {}
    if pin := settings.get(PIN):
        digests[pin.origin] = pin.value
    return Wanted(*choice, lock, digests)


def resolve(settings: Settings) -> Wanted:
    settings.app.require()
    given = given_choice(settings)
    lock = read_lock(settings)
    if lock is None:
        return wanted_as(settings, given or composer_choice(settings) or OWN_CHOICE, None)
    for other in (given, client_choice(settings)):
        require_agreement(lock, other, settings)
    return wanted_as(settings, given or (lock.version, settings.app.lock), lock)


def require_agreement(lock: Lock, other: Choice | None, settings: Settings) -> None:
    if other and other[0] != lock.version:
        raise VersionConflict(
            "settings.version_conflict",
            f"{settings.app.lock} locks engine {lock.version}, but {other[1]} wants {other[0]}",
            "Run `queen lock` and commit the result, or correct the other side.",
        )


def read_lock(settings: Settings) -> Lock | None:
    path = settings.app.lock
    if found := read_optional(path, limits.LOCK):
        from queen_manifests.lock import Lock

        return Lock.parse(found[0], path)
    return None


def given_choice(settings: Settings) -> Choice | None:
    setting = settings.get(VERSION)
    return (setting.value, setting.origin) if setting else None


def composer_choice(settings: Settings) -> Choice | None:
    return client_choice(settings) or composer_lock_choice(settings)


def client_choice(settings: Settings) -> Choice | None:
    path = os.path.join(settings.app.client, pins.CLIENT_PIN_FILE)
    found = read_optional(path, limits.COMPOSER_PIN)
    return (pins.client_pin(found[0], path), path) if found else None


def composer_lock_choice(settings: Settings) -> Choice | None:
    path = settings.app.composer_lock
    if found := read_optional(path, limits.COMPOSER_LOCK):
        from queen_manifests.composer_lock import engine_for

        if version := engine_for(found[0], path):
            return version, path
    return None


def require_lock(settings: Settings, wanted: Wanted) -> Lock:
    if wanted.lock is None:
        message = f"there is no lock at {settings.app.lock}"
        raise SettingsError("settings.lock_missing", message, "Run `queen lock` and commit it.")
    return wanted.lock
