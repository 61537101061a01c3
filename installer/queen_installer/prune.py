"""Remove the engines that no release wants and no process runs."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from queen_app import version as versions
from queen_app.app import App
from queen_app.settings import INSTALL_PATH, VERSION, Settings
from queen_host.folder import Folder
from queen_installer import config
from queen_installer.audit.inventory import Installed, inventory
from queen_installer.disk import layout
from queen_installer.disk.files import exists
from queen_installer.disk.tree import Tree
from queen_installer.disk.writer import TreeWriter
from queen_installer.master.processes import require_proc
from queen_installer.users import User, acting_as
from queen_manifests.errors import NoVersion, QueenError, Unreadable
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.values import Version


class Verdict(NamedTuple):
    installed: Installed
    keep_because: str | None


def prune(
    settings: Settings, keep_apps: Collection[str], warn: Callable[[str], None], *, remove: bool
) -> list[Verdict]:
    require_proc()
    wanted = versions.resolve(settings)
    needed = {wanted.version: f"wanted by {wanted.origin}"}
    # Ask each app itself. A version that this command was given would hide the one that it pins.
    for path in (settings.app.path, *keep_apps):
        try:
            needed[versions.resolve(_settings_of(path, settings)).version] = f"wanted by {path}"
        except NoVersion as error:
            if path in keep_apps:
                error.hint = "Give --keep-app the folder of an app or of one of its releases."
                raise
    verdicts = []
    for path in filter(exists, settings.trees()):
        shared = dict(_needed_by_other_releases(settings, path, warn))
        verdicts += _prune_tree(settings, path, shared | needed, remove)
    return verdicts


def _prune_tree(
    settings: Settings, path: str, needed: dict[Version, str], remove: bool
) -> list[Verdict]:
    tree = Tree(path, User.of(os.lstat(path).st_uid) if os.geteuid() == 0 else None)
    with ExitStack() as stack:
        writer = None
        top = stack.enter_context(tree.open())
        # A folder that was never an install tree is not even given a lock file.
        if remove and (layout.LOCK_FILE in top.names() or inventory(settings, top)):
            writer = stack.enter_context(TreeWriter.acquire(tree, config.lock_seconds(settings)))
        verdicts = []
        for installed in inventory(settings, top):
            reason = needed.get(installed.version) or _reason_to_keep(top, installed, remove)
            if writer and reason is None:
                writer.remove(installed.version, installed.target)
            verdicts.append(Verdict(installed, reason))
        return verdicts


def _needed_by_other_releases(
    settings: Settings, tree: str, warn: Callable[[str], None]
) -> Iterator[tuple[Version, str]]:
    """An abandoned release may be half built. Keep whatever it names, and go on."""
    for path in _neighbours(settings.app):
        other = _settings_of(path, settings)
        with suppress(QueenError, OSError):  # If it cannot say, it may share the tree.
            is_shared = os.path.realpath(tree) in map(os.path.realpath, other.trees())
            if not (is_shared or settings.given(INSTALL_PATH)):
                continue
        for ask in (_locked_choice, versions.client_choice, versions.composer_lock_choice):
            try:
                if choice := ask(other.app):
                    yield choice[0], f"wanted by {path}"
            except Unreadable:
                raise  # It may be the live release.
            except QueenError as error:
                warn(f"going on without the engine of {path}: {error.message}")


def _neighbours(app: App) -> list[str]:
    """Return the apps beside this one, and those at the same place in a monorepo's releases."""
    found, release, below = set(), app.path, "."
    for depth in range(3):
        parent, name = os.path.split(release)
        if depth == 0 or os.path.basename(parent) == "releases":
            found |= {os.path.join(parent, each, below) for each in os.listdir(parent)}
            found.add(os.path.join(os.path.dirname(parent), "current", below))
        release, below = parent, os.path.join(name, below)
    return sorted(
        path for path in map(os.path.realpath, found) if path != app.path and App(path, {}).is_app
    )


def _settings_of(path: str, settings: Settings) -> Settings:
    environ = {**settings.environ, VERSION.variable: ""}
    return Settings({"app_dir": path}, environ, any_dotenv=True)


def _locked_choice(app: App) -> versions.Choice | None:
    lock = versions.read_lock(app)
    return (lock.version, app.lock) if lock else None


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
