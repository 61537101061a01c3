"""Remove the engines that no app wants and no process runs."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection
from contextlib import ExitStack
from typing import NamedTuple

from queen_app.settings import (
    VERSION,
    Settings,
)
from queen_app.version import resolve
from queen_host.folder import Folder
from queen_installer import config
from queen_installer.audit.apps import is_app
from queen_installer.audit.inventory import Installed, inventory
from queen_installer.disk import layout
from queen_installer.disk.files import exists
from queen_installer.disk.tree import Tree
from queen_installer.disk.writer import TreeWriter
from queen_installer.master.processes import require_proc
from queen_installer.users import User, acting_as
from queen_manifests.errors import QueenError, SettingsError, Unreadable
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.values import Version
from queen_manifests.wanted import Wanted


class Verdict(NamedTuple):
    installed: Installed
    keep_because: str | None


def prune(settings: Settings, keep_apps: Collection[str], *, remove: bool) -> list[Verdict]:
    require_proc()
    wanted = resolve(settings)
    needed = _needed_versions(settings, wanted, keep_apps)
    path = settings.install_path()
    if not exists(path):
        return []
    tree = Tree(path, User.of(os.lstat(path).st_uid) if os.geteuid() == 0 else None)
    with ExitStack() as stack:
        writer = None
        top = stack.enter_context(tree.open())
        # A folder that was never an install tree is not even given a lock file.
        if remove and (layout.LOCK_FILE in top.names() or inventory(settings, top, wanted)):
            writer = stack.enter_context(TreeWriter.acquire(tree, config.lock_seconds(settings)))
        verdicts = []
        for installed in inventory(settings, top, wanted):
            reason = needed.get(installed.version) or _reason_to_keep(top, installed, remove)
            if writer and reason is None:
                writer.remove(installed.version, installed.target)
            verdicts.append(Verdict(installed, reason))
        return verdicts


def _needed_versions(
    settings: Settings, wanted: Wanted, keep_apps: Collection[str]
) -> dict[Version, str]:
    needed = {wanted.version: f"wanted by {wanted.origin}"}
    if not is_app(settings, wanted):
        raise _not_an_app(settings.app.path)
    # Ask each app itself. A version that this command was given would hide the one it pins.
    environ = {**settings.environ, VERSION.variable: ""}
    for app in (settings.app.path, *keep_apps):
        its_settings = Settings({"app_dir": app}, environ, any_dotenv=True)
        its_wanted = resolve(its_settings)
        if is_app(its_settings, its_wanted):
            needed[its_wanted.version] = f"wanted by {app}"
        elif app in keep_apps:
            raise _not_an_app(app)
    return needed


def _not_an_app(folder: str) -> QueenError:
    return SettingsError(
        "settings.app_dir",
        f"{folder} is not an app: it has no lock, Queen client or artisan",
        "Name the folder of each release itself, so that its engine is kept.",
    )


def _reason_to_keep(top: Folder, installed: Installed, removing: bool) -> str | None:
    if installed.running:
        return "running"
    ours = layout.platform_files(installed.version, installed.target)
    try:
        with top.child(installed.version) as parent, parent.child(installed.target.name) as folder:
            for name in folder.names():
                if name not in ours:
                    return f"it holds {name}, which is not ours"
                folder.open(name).close()
            return "running" if removing and _is_being_executed(folder) else None
    except FileNotFoundError:
        return None
    except Unreadable:
        raise
    except QueenError as error:
        return error.message


def _is_being_executed(folder: Folder) -> bool:
    """The kernel knows even of processes that /proc hides from us.

    Asking opens the file for writing, which could fail a start at that instant, so it is asked
    only of an engine that is about to be removed.
    """
    try:
        with acting_as(User.of(os.fstat(folder.fd).st_uid)):
            flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            os.close(os.open(BINARY_NAME, flags, dir_fd=folder.fd))
    except OSError as error:
        return error.errno == errno.ETXTBSY
    return False
