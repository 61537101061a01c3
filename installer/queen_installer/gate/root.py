"""The one rule of whom root acts as. An app's files, links and processes never choose.

- In a release, and in its env file, root writes and deletes as the release's owner.
- Root runs the app as the user that `app_user` gives.
- In a state directory, root is that folder's owner, and runs nothing: see `master/state.py`.
- A command in a hint is held to the same, by `hints.py`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

from queen_app.app import App
from queen_host.files import AppFile
from queen_host.ownership import SUPERUSER, require_only_root_writes, require_only_writers
from queen_installer.gate import web_server
from queen_installer.system import verbose
from queen_installer.system.origin import BIN_QUEEN
from queen_installer.system.paths import link_owners
from queen_installer.system.users import User, become, is_root, may
from queen_manifests.errors import FileSystemError, ForeignSetting


def writing_user(app: App) -> User:
    if not is_root():
        return User.of(os.geteuid())
    _require_owners_vendor(app)
    return User.of(app.owner)


def app_user(app: App, asked: str | None, defined: str | None, files: Iterable[str]) -> str:
    """Return who runs the app. `defined` is the user of a definition that is made of `files`."""
    if asked:
        return asked
    if defined and takes_from(files):
        return defined
    if web_user := web_server.given_storage(app):
        return web_user.name
    owner = os.stat(app.path).st_uid
    return User.of(owner).name if owner else web_server.usual_name()


def takes_from(files: Iterable[str]) -> bool:
    """May a definition that is made of these say whom, and which app, this process runs?"""
    return not is_root() or all(map(only_root_writes, files))


def is_owners_choice(path: str, app: App) -> bool:
    """Has nobody but root and the release's owner chosen where `path` leads?"""
    # Another owner has only their own rights to lose, should one be made after this look.
    folders = map(os.path.dirname, (path, os.path.realpath(path)))
    is_fixed = app.owner != 0 or all(map(only_root_writes, folders))
    return is_fixed and link_owners(path) <= SUPERUSER | {os.stat(app.path).st_uid, app.owner}


def require_owners_choice(path: str, app: App) -> None:
    """For a place where root is about to write or delete, which the workers may have relinked."""
    if is_root() and not is_owners_choice(path, app):
        raise ForeignSetting(
            "settings.dotenv_unsafe",
            f"root will not change {path}, because someone other than the release's owner could "
            "have pointed it somewhere else",
            "Check where it leads. Then run this as the user who owns what is there.",
        )


def require_roots_setting(file: AppFile, variable: str) -> None:
    """Whoever can edit or replace the file could otherwise choose what root does."""
    try:
        if is_root():
            require_only_root_writes(file.status, file.path)
    except FileSystemError as error:
        raise ForeignSetting(
            "settings.dotenv_unsafe",
            f"root does not take {variable} from {file.path}, which another user can change: "
            f"{error.message}",
            f"Set {variable} in the environment of this command.",
        ) from None


def become_owner(app: App, refusal: ForeignSetting) -> None:
    """Go on as the release's owner, for good, where root would have to refuse."""
    owner = writing_user(app)
    # The work ahead loads more of Python and of this package.
    ahead = (os.__file__, BIN_QUEEN or __file__)
    if owner.uid == 0 or not all(may(owner, os.R_OK, path) for path in ahead):
        raise refusal
    verbose.say(f"acting as {owner.name}, who owns the release, because {refusal.message}")
    become(owner)
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        os.environ.pop(name, None)
    os.environ["HOME"] = owner.home


def only_root_writes(path: str) -> bool:
    """Can nobody else change what is at `path`, or put something there if it is absent?"""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    try:
        require_only_root_writes(os.stat(path), path)
    except (FileSystemError, OSError):
        return False
    return link_owners(path) <= SUPERUSER


def _require_owners_vendor(app: App) -> None:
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
