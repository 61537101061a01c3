"""Whether the places that name a version agree. A launch loads this only for a conflict."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.settings import Settings
from queen_app.version import Choice, client_choice, composer_lock_choice, given_choice
from queen_manifests.errors import UnknownClient, VersionConflict
from queen_manifests.wanted import Wanted


def lock_conflict(app: App, locked: Choice, other: Choice, is_given: bool) -> VersionConflict:
    if is_given:
        # A lock for another engine than the client's would stop every command.
        change = (
            "update the client and run `queen lock`"
            if os.path.isdir(app.client)
            else "run `queen lock` with it"
        )
        return _conflict(locked, other, f"Leave that setting out. To change the engine, {change}.")
    require_current_vendor(app)
    return _conflict(locked, other, "Run `queen lock` and commit the lock.")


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
