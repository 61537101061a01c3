"""What an install in an app adds to one in a tree: whose tree it is, the cache, the launcher."""

from __future__ import annotations

import os
from collections.abc import Callable

from queen_app.ambiguity import require_usual_storage
from queen_app.settings import INSTALL_PATH, Settings
from queen_host.ownership import shell_word
from queen_installer.disk.tree import Tree
from queen_installer.gate.root import writing_user
from queen_installer.supply import config
from queen_installer.supply.cache import Cache
from queen_installer.system.home import own_folder
from queen_installer.system.users import User
from queen_installer.vendoring.decide import decide
from queen_installer.vendoring.vendor import Launcher, holds, kept_choices, occupant
from queen_manifests.errors import QueenError, WrongOwner
from queen_manifests.targets import Target
from queen_manifests.values import Version


def tree_for(settings: Settings, owner: User | None) -> Tree:
    """`owner` is `--owner`, which serves Queen's own launcher and so installs in its place."""
    app = settings.app
    if settings.get(INSTALL_PATH):
        return Tree(settings.install_path(), owner)
    if owner:
        settings.require_believed_storage()
        require_usual_storage(app)
        return Tree(app.queens_tree, owner)
    user = writing_user(app)
    if user.uid != app.owner:
        theirs, other = User.of(app.owner).name, shell_word(app.queens_tree)
        hint = f"Run this as {theirs} or as root." if app.owner else "Run this as root."
        if any(os.access(folder, os.W_OK) for folder in (app.storage, app.queens_tree)):
            hint += f" Or install in storage, with --install-path {other} --no-launcher."
        raise WrongOwner(
            "filesystem.owner",
            f"the engine goes in {app.vendor}, which belongs to {theirs} and not to {user.name}",
            hint,
        )
    return Tree(app.release_tree, user if user.uid != os.geteuid() else None, makes_parent=True)


def cache_for(settings: Settings, version: Version, target: Target) -> Cache:
    named, trees = settings.get(config.CACHE_DIR), {*settings.trees(), settings.app.queens_tree}
    folder = os.path.abspath(named.path) if named else own_folder("cache")
    installations = tuple(f"{tree}/{version}/{target.name}" for tree in sorted(trees))
    return Cache(folder, installations, is_named=named is not None)


def has_current_launchers(settings: Settings, warn: Callable[[str], None]) -> bool:
    launcher = _launcher_for(settings, warn)
    paths = (settings.app.launcher, settings.app.service_launcher)
    return all(occupant(path) == "other" or holds(path, launcher) for path in paths)


def write_launchers(settings: Settings, warn: Callable[[str], None]) -> tuple[str | None, bool]:
    """Return the launcher that is now in place, and whether it changed. The engine is installed."""
    app = settings.app
    try:
        launcher = _launcher_for(settings, warn)
        second = launcher.write(app.service_launcher)
    except QueenError as error:
        warn(f"the launcher was not written, because {error.message}. {error.hint}")
        return None, False
    if launcher.notice:
        warn(launcher.notice)
    if second.untried:
        warn(f"the launcher was written but not tried, because {second.untried}.")
    try:
        first = launcher.write(app.launcher)
    except QueenError as error:
        warn(f"{app.launcher} was not replaced, because {error.message}. {error.hint}")
        return second.path, second.changed
    return first.path, first.changed or second.changed


def _launcher_for(settings: Settings, warn: Callable[[str], None]) -> Launcher:
    user = writing_user(settings.app)
    return Launcher(kept_choices(settings.app, user)._replace(record=decide(settings, warn)), user)
