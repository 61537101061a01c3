"""Telling an app from a folder that merely fell back on our own pin."""

import os

from queen_app.settings import Settings
from queen_app.version import OWN_CHOICE, Wanted
from queen_installer.disk.files import exists


def is_app(settings: Settings, wanted: Wanted) -> bool:
    """Having `storage` is not enough: so does the shared folder beside an app's releases."""
    return wanted.origin != OWN_CHOICE[1] or exists(os.path.join(settings.app, "artisan"))
