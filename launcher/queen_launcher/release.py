"""One release of an app: its folder, its owner, and the engine that it names."""

from __future__ import annotations

import os
from collections.abc import Callable

from queen_host.files import AppFile, read_optional
from queen_manifests import limits
from queen_manifests.errors import NoVersion, SettingsError, VersionConflict
from queen_manifests.lock import Lock
from queen_manifests.pins import CLIENT, CLIENT_PIN_FILE, LOCK_NAME, client_pin
from queen_manifests.values import Version

# A version, and where it came from.
Choice = tuple[Version, str]
Read = Callable[[str, int], "AppFile | None"]
RELOCK = "On your own machine, run `queen lock` and commit the lock."


def real_folder(app: str) -> str:
    """Resolved once, so that a switch of `current` cannot mix the files of two releases."""
    try:
        return os.path.realpath(app)
    except FileNotFoundError:
        raise _no_app("the working directory has been deleted") from None


def require_folder(app: str) -> None:
    if not os.path.isdir(app):
        raise _no_app(f"the app's folder {app} does not exist or cannot be reached")


def _no_app(message: str) -> SettingsError:
    hint = "Name the app's folder with --app-dir or QUEEN_SUPERVISOR_APP_DIR."
    return SettingsError("settings.app_dir", message, hint)


def is_app(folder: str) -> bool:
    """Storage alone does not count: the shared folder beside an app's releases has that."""
    names = (LOCK_NAME, "composer.json", "composer.lock", "vendor")
    return any(os.path.lexists(os.path.join(folder, name)) for name in names)


def release_owner(app: str) -> int:
    """Return who owns the entry `vendor`, which is not followed, or else the app's folder."""
    try:
        return os.lstat(os.path.join(app, "vendor")).st_uid
    except (FileNotFoundError, NotADirectoryError):
        return os.stat(app).st_uid


def lock_in(app: str, read: Read = read_optional) -> Lock | None:
    found = read(os.path.join(app, LOCK_NAME), limits.LOCK)
    return Lock.parse(found.data, found.path) if found else None


def client_in(vendor: str, read: Read = read_optional) -> Choice | None:
    found = read(os.path.join(vendor, CLIENT, CLIENT_PIN_FILE), limits.PHP)
    return (client_pin(found.data, found.path), found.path) if found else None


def named_engine(
    app: str, vendor: str, given: Choice | None, lock: Lock | None, read: Read = read_optional
) -> Choice | None:
    """With a lock, both the given version and the client's must be the lock's."""
    if lock is None:
        return given or client_in(vendor, read)
    locked = lock.version, os.path.join(app, LOCK_NAME)
    if given and given[0] != lock.version:
        # A lock for another engine than the client's would stop every command.
        how = "To change the engine, update the client, if any, and run `queen lock`."
        raise conflict(locked, given, f"Leave that setting out. {how}")
    if (client := client_in(vendor, read)) and client[0] != lock.version:
        raise conflict(locked, client, RELOCK)
    return given or locked


def conflict(first: Choice, second: Choice, hint: str) -> VersionConflict:
    message = f"{first[1]} wants engine {first[0]}, but {second[1]} wants {second[0]}"
    return VersionConflict("settings.version_conflict", message, hint)


def no_version(app: str) -> NoVersion:
    return NoVersion(
        "settings.no_version",
        f"nothing in {app} says which engine it needs: it has no {LOCK_NAME}, and "
        f"Composer has no {CLIENT} there",
        "Run this in your Laravel app after `composer install`, or name the app with --app-dir.",
    )
