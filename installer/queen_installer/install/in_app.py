"""Set up an install for an app: its version, source, tree and cache, and then its launcher."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from queen_app.ambiguity import require_usual_places, require_usual_storage
from queen_app.settings import INSTALL_PATH, PIN, TRUSTED_OWNER, Settings
from queen_app.version import require_lock, resolve
from queen_host.ownership import shell_word
from queen_installer.disk.tree import Tree
from queen_installer.fetch.reader import Progress
from queen_installer.gate.decide import Gate
from queen_installer.install.job import Job
from queen_installer.supply import config
from queen_installer.supply.cache import Cache
from queen_installer.supply.obtain import Supply
from queen_installer.supply.validate import validated
from queen_installer.system.home import own_folder
from queen_installer.system.reporter import Reporter
from queen_installer.system.users import User
from queen_installer.vendoring.decide import decide
from queen_installer.vendoring.vendor import Launcher, holds, kept_choices, occupant
from queen_manifests.documents import Document, field, optional_text
from queen_manifests.errors import QueenError, WrongOwner
from queen_manifests.targets import Target
from queen_manifests.values import Version

Warn = Callable[[str], None]


class Launchers(NamedTuple):
    # The one that is now in place, if any was written.
    path: str | None = None
    changed: bool = False

    @classmethod
    def parse(cls, reply: Document) -> Launchers:
        return cls(optional_text(reply, "path", str), field(reply, "changed", bool))


def job_for(
    settings: Settings,
    target: Target,
    tree: Callable[[Settings], Tree],
    progress: Progress,
    warn: Warn,
    *,
    locked: bool,
    no_cache: bool,
) -> Job:
    wanted = resolve(settings)
    if locked:
        require_lock(settings.app, wanted)
    if not (wanted.lock or settings.given(PIN)):
        require_usual_places(settings)
    supply = Supply.of(settings, wanted, progress, warn)
    cache = Cache if no_cache else partial(_cache_for, settings, wanted.version, target)
    return Job(supply, target, tree(settings), config.lock_seconds(settings), cache)


def own_tree(settings: Settings) -> Tree:
    """Return the install path, or else the release's own tree, which only its owner may make."""
    if settings.get(INSTALL_PATH):
        return Tree(settings.install_path())
    app = settings.app
    if not (owner := User.of(app.owner)).is_me:
        other = shell_word(app.queens_tree)
        hint = f"Run this as {owner.name} or as root." if owner.uid else "Run this as root."
        if any(os.access(folder, os.W_OK) for folder in (app.storage, app.queens_tree)):
            hint += f" Or install in storage, with --install-path {other} --no-launcher."
        me = User.of(os.geteuid()).name
        message = f"the engine goes in {app.vendor}, which belongs to {owner.name} and not to {me}"
        raise WrongOwner("filesystem.owner", message, hint)
    return Tree(app.release_tree, makes_parent=True)


def queens_tree(settings: Settings) -> Tree:
    """Return the tree for `--owner`, which serves Queen's own launcher."""
    if settings.get(INSTALL_PATH):
        return Tree(settings.install_path())
    require_usual_storage(settings.app)
    return Tree(settings.believed_queens_tree())


def write_launchers(gate: Gate, settings: Settings, warn: Warn, *, dry_run: bool) -> Launchers:
    """Write them as the release's owner, even where root has installed the engine elsewhere."""

    def write(as_owner: Settings, note: Warn) -> Launchers:
        return _compare(as_owner, note) if dry_run else _write(as_owner, note)

    if not gate.is_privileged or gate.release_owner.is_me:
        return write(settings, warn)
    return gate.run_as(
        gate.release_owner,
        lambda link: write(
            validated(gate.settings(), (TRUSTED_OWNER,)), link.reporter.note
        )._asdict(),
        Launchers.parse,
        Reporter(note=warn),
    )


def _cache_for(settings: Settings, version: Version, target: Target) -> Cache:
    named, trees = settings.get(config.CACHE_DIR), {*settings.trees(), settings.app.queens_tree}
    folder = os.path.abspath(named.path) if named else own_folder("cache")
    installations = tuple(f"{tree}/{version}/{target.name}" for tree in sorted(trees))
    return Cache(folder, installations, is_named=named is not None)


def _compare(settings: Settings, warn: Warn) -> Launchers:
    launcher = _launcher_for(settings, warn)
    paths = (settings.app.launcher, settings.app.service_launcher)
    return Launchers(None, not all(occupant(p) == "other" or holds(p, launcher) for p in paths))


def _write(settings: Settings, warn: Warn) -> Launchers:
    """The engine is installed, so a launcher that cannot be written is only a warning."""
    app = settings.app
    try:
        launcher = _launcher_for(settings, warn)
        second = launcher.write(app.service_launcher)
    except QueenError as error:
        warn(f"the launcher was not written, because {error.message}. {error.hint}")
        return Launchers()
    if launcher.notice:
        warn(launcher.notice)
    if second.untried:
        warn(f"the launcher was written but not tried, because {second.untried}.")
    try:
        first = launcher.write(app.launcher)
    except QueenError as error:
        warn(f"{app.launcher} was not replaced, because {error.message}. {error.hint}")
        return Launchers(second.path, second.changed)
    return Launchers(first.path, first.changed or second.changed)


def _launcher_for(settings: Settings, warn: Warn) -> Launcher:
    return Launcher(kept_choices(settings.app)._replace(record=decide(settings, warn)))
