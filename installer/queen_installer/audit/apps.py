"""Telling an app from a folder that merely fell back on our own pin."""

import os

from queen_app.settings import Settings
from queen_app.version import OWN_CHOICE
from queen_installer.disk.files import exists
from queen_manifests.wanted import Wanted


def is_app(settings: Settings, wanted: Wanted) -> bool:
    """Having `storage` is not enough: so does the shared folder beside an app's releases."""
    return wanted.version is not OWN_CHOICE[0] or exists(os.path.join(settings.app.path, "artisan"))
