"""What an install decides for the launcher, so that a start need not read the app's settings."""

from __future__ import annotations

import os
from collections.abc import Callable

from queen_app.app import App
from queen_app.given import Place
from queen_app.record import Record
from queen_app.settings import INSTALL_PATH, TRUSTED_OWNER, Settings
from queen_host.ownership import parse_uid
from queen_launcher.start import OWNER_VARIABLE, STORAGE_VARIABLE, TREE_VARIABLE, VENDOR_VARIABLE


def decide(settings: Settings, warn: Callable[[str], None]) -> Record:
    """Never the uid that installs: on another host it is someone else's."""
    app = settings.app
    record = {VENDOR_VARIABLE: _movable(app, app.composer.vendor_as_written)}
    if given := settings.get(INSTALL_PATH):
        tree = settings.install_path()
        is_from_the_app = given.source is not Place.OPTION and not os.path.isabs(given.value)
        record[TREE_VARIABLE] = given.value if is_from_the_app else _movable(app, tree)
    else:
        record[STORAGE_VARIABLE] = _movable(app, app.storage_as_written)
    if owner := settings.get(TRUSTED_OWNER):
        record[OWNER_VARIABLE] = owner.value
        try:
            parse_uid(owner.value)
        except ValueError as error:  # The release may be built for another host.
            warn(f"{owner.origin}: {error} on this host, so the launcher will not start here.")
    return record


def _movable(app: App, path: str) -> str:
    """Make a path that is inside the app relative to it, so that the release can be moved."""
    if not os.path.isabs(path):
        return path
    parent, name = os.path.split(os.path.normpath(path))
    for spelling in (os.path.join(parent, name), os.path.join(os.path.realpath(parent), name)):
        if spelling.startswith(f"{app.path}/"):
            return os.path.relpath(spelling, app.path)
    return path
