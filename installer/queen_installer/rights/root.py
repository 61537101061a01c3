"""Who writes in the app's release. Root does so as the release's owner, never on their behalf."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_host.ownership import SUPERUSER, require_only_writers
from queen_installer.system.users import User
from queen_manifests.errors import FileSystemError, ForeignSetting


def writing_user(app: App) -> User:
    if os.geteuid() != 0:
        return User.of(os.geteuid())
    _require_owners_choice(app)
    return User.of(app.owner)


def _require_owners_choice(app: App) -> None:
    """A link or a line of composer.json could name /etc, or a third user for root to act as."""
    outside = [path for path in (app.vendor, app.bin) if not path.startswith(f"{app.path}/")]
    for path in (app.path, app.composer.json) if outside else ():
        try:
            if os.path.exists(path):
                require_only_writers(os.stat(path), path, SUPERUSER | {app.owner})
        except FileSystemError as error:
            raise ForeignSetting(
                "settings.dotenv_unsafe",
                f"root does not write in {outside[0]}, which is outside the app and which another "
                f"user could have chosen: {error.message}",
                "Run this as the user who owns the app.",
            ) from None
