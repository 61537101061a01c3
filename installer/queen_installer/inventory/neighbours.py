"""The other releases that share an install tree, and the engines that they need."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from queen_app import version as versions
from queen_app.app import App
from queen_app.settings import INSTALL_PATH, Settings
from queen_installer.site.probe import as_found
from queen_manifests.errors import QueenError, Unreadable
from queen_manifests.values import Version

# An app may be this far below its release's folder, as in a monorepo.
MAX_DEPTH = 2


def _locked_choice(app: App) -> versions.Choice | None:
    lock = versions.read_lock(app)
    return (lock.version, app.lock) if lock else None


ASK_A_RELEASE = (_locked_choice, versions.client_choice, versions.composer_lock_choice)


def needed_by_neighbours(
    settings: Settings, tree: str, warn: Callable[[str], None]
) -> Iterator[tuple[Version, str]]:
    """An abandoned release may be half built. Keep whatever it names, and go on."""
    for path, is_release in sorted(_neighbours(settings.app).items()):
        other = as_found(path, settings.environ)
        if is_release and _is_closed(path):
            message = f"cannot look into the release {path}, so its engine is not known"
            raise Unreadable("filesystem.unreadable", message, "Run this as its owner or as root.")
        if not (other.app.is_app and _may_share(other, tree, settings)):
            continue
        for ask in ASK_A_RELEASE:
            try:
                if choice := ask(other.app):
                    yield choice[0], f"wanted by {path}"
            except QueenError as error:
                if is_release and isinstance(error, Unreadable):
                    raise
                warn(f"going on without the engine of {path}: {error.message}")


def _may_share(other: Settings, tree: str, ours: Settings) -> bool:
    with suppress(QueenError, OSError):  # If it cannot say, it may.
        is_shared = os.path.realpath(tree) in map(os.path.realpath, other.trees())
        return is_shared or ours.given(INSTALL_PATH) is not None
    return True


def _neighbours(app: App) -> dict[str, bool]:
    """Return the folders in this app's place beside it, and whether each is surely a release."""
    found: dict[str, bool] = {}
    folder, below = app.path, "."
    for _ in range(MAX_DEPTH + 1):
        parent, name = os.path.split(folder)
        holds_releases = os.path.basename(parent) == "releases"
        try:
            places = dict.fromkeys(os.listdir(parent), holds_releases)
        except PermissionError:
            if holds_releases:
                raise
            places = {}
        for place, is_release in (places | {"current": True, "../current": True}).items():
            path = os.path.realpath(os.path.join(parent, place, below))
            found[path] = found.get(path, False) or is_release
        folder, below = parent, os.path.join(name, below)
    return {path: is_release for path, is_release in found.items() if path != app.path}


def _is_closed(path: str) -> bool:
    try:
        os.lstat(os.path.join(path, "."))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
