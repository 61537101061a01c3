"""Remove engines that no release needs and that are not running."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from typing import NamedTuple

from queen_app import version as versions
from queen_app.app import App
from queen_app.settings import Settings
from queen_host.folder import Folder
from queen_installer.disk import layout
from queen_installer.disk.files import exists
from queen_installer.disk.tree import Tree
from queen_installer.disk.writer import TreeWriter
from queen_installer.inventory.listing import Installed, inventory, passing_over_an_old_tree
from queen_installer.inventory.neighbours import ASK_A_RELEASE, needed_by_neighbours
from queen_installer.master.processes import require_proc
from queen_installer.supply import config
from queen_manifests.errors import QueenError, SettingsError, UnknownClient, Unreadable
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.values import Version


class Fate(NamedTuple):
    installed: Installed
    keep_because: str | None


def prune(
    settings: Settings, keep_apps: Collection[str], warn: Callable[[str], None], *, remove: bool
) -> list[Fate]:
    require_proc()
    app, trees = settings.app, settings.believed_trees()
    (version, origin), _ = versions.choose(settings)
    needed = {version: f"wanted by {origin}"}
    for other in (app, *(App(path, settings.environ) for path in keep_apps)):
        needed |= _needed_by_named(other)
    fates = []
    for path in filter(exists, trees):
        is_own = os.path.realpath(path).startswith(f"{app.path}/")
        shared = {} if is_own else dict(needed_by_neighbours(settings, path, warn))
        with passing_over_an_old_tree(trees, path, warn):
            fates += _prune_tree(settings, path, shared | needed, remove)
    return fates


def _needed_by_named(app: App) -> dict[Version, str]:
    """Ask the app itself. A version that this command was given would hide the one it pins."""
    if not app.is_app:
        message = f"{app.path} is not an app: it has no lock and nothing of Composer's"
        hint = "Name the folder of a release itself, so that its engine is kept."
        raise SettingsError("settings.app_dir", message, hint)
    needed = {}
    for ask in ASK_A_RELEASE:
        with suppress(UnknownClient):
            if choice := ask(app):
                needed[choice[0]] = f"wanted by {app.path}"
    return needed


def _prune_tree(
    settings: Settings, path: str, needed: dict[Version, str], remove: bool
) -> list[Fate]:
    tree = Tree(path)
    with ExitStack() as stack:
        writer = None
        top = stack.enter_context(tree.open())
        # A folder that was never an install tree is not even given a lock file.
        if remove and (layout.LOCK_FILE in top.names() or inventory(settings, top)):
            writer = stack.enter_context(TreeWriter.acquire(tree, config.lock_seconds(settings)))
        fates = []
        for installed in inventory(settings, top):
            reason = needed.get(installed.version) or _reason_to_keep(top, installed, remove)
            if writer and reason is None:
                writer.remove(installed.version, installed.target)
            fates.append(Fate(installed, reason))
        return fates


def _reason_to_keep(top: Folder, installed: Installed, removing: bool) -> str | None:
    if installed.running:
        return "running"
    ours = layout.platform_files(installed.version, installed.target)
    try:
        with top.child(installed.version) as parent, parent.child(installed.target.name) as folder:
            for name in folder.names():
                if name not in ours:
                    return f"it holds {name}, which this tool did not install"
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
        flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        os.close(os.open(BINARY_NAME, flags, dir_fd=folder.fd))
    except OSError as error:
        return error.errno == errno.ETXTBSY
    return False
