"""Which engine the app wants: its version, and the digests that it is held to."""

from __future__ import annotations

import os

from queen_app.settings import Settings
from queen_host.files import read_optional
from queen_manifests import limits, pins
from queen_manifests.errors import Untrusted, VersionConflict
from queen_manifests.values import Sha256, Version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queen_manifests.lock import Lock

# A version, and where it came from.
Choice = tuple[Version, str]
OWN_CHOICE: Choice = (pins.OWN_PIN, "the installer's own pin")


class Wanted:
    def __init__(self, settings: Settings, choice: Choice, lock: Lock | None) -> None:
        self.version, self.origin = choice
        self.lock = lock
        # Every digest that the manifest must have, by where it came from.
        self.digests: dict[str, Sha256] = {}
        if lock:
            self.digests[lock_path(settings)] = lock.manifest_sha256
        if pin := settings.get("manifest_sha256"):
            self.digests[pin.origin] = pin.parsed(Sha256)

    def require_manifest(self, found: Sha256, what: str, hint: str) -> None:
        for origin, expected in self.digests.items():
            if found != expected:
                message = f"{what} has SHA-256 {found}, but {origin} requires {expected}"
                raise Untrusted("pin.mismatch", message, hint)


def resolve(settings: Settings) -> Wanted:
    settings.require_app()
    given = given_choice(settings)
    lock = read_lock(settings)
    if lock is None:
        return Wanted(settings, given or composer_choice(settings) or OWN_CHOICE, None)
    for other in (given, client_choice(settings)):
        require_agreement(lock, other, settings)
    return Wanted(settings, given or (lock.version, lock_path(settings)), lock)


def require_agreement(lock: Lock, other: Choice | None, settings: Settings) -> None:
    if other and other[0] != lock.version:
        raise VersionConflict(
            "settings.version_conflict",
            f"{lock_path(settings)} locks engine {lock.version}, but {other[1]} wants {other[0]}",
            "Run `queen lock` and commit the result, or correct the other side.",
        )


def lock_path(settings: Settings) -> str:
    return os.path.join(settings.app, pins.LOCK_NAME)


def read_lock(settings: Settings) -> Lock | None:
    path = lock_path(settings)
    if found := read_optional(path, limits.LOCK):
        from queen_manifests.lock import Lock

        return Lock.parse(found[0], path)
    return None


def given_choice(settings: Settings) -> Choice | None:
    setting = settings.get("supervisor_version")
    return (setting.parsed(Version), setting.origin) if setting else None


def composer_choice(settings: Settings) -> Choice | None:
    return client_choice(settings) or composer_lock_choice(settings)


def client_choice(settings: Settings) -> Choice | None:
    path = os.path.join(settings.app, pins.CLIENT_PIN_FILE)
    found = read_optional(path, limits.COMPOSER_PIN)
    return (pins.client_pin(found[0], path), path) if found else None


def composer_lock_choice(settings: Settings) -> Choice | None:
    path = os.path.join(settings.app, "composer.lock")
    if found := read_optional(path, limits.COMPOSER_LOCK):
        from queen_manifests.composer_lock import engine_for

        if version := engine_for(found[0], path):
            return version, path
    return None
