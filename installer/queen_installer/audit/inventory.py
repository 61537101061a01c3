"""What an install tree holds."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from queen_app.settings import Settings
from queen_host.folder import Folder
from queen_host.target import is_native
from queen_installer.disk import layout
from queen_installer.disk.files import exists
from queen_installer.master.processes import running_versions
from queen_installer.master.state import open_state, state_path
from queen_installer.master.status import observe
from queen_launcher.engine import Engine, successor_name
from queen_manifests.errors import QueenError
from queen_manifests.targets import TARGETS, Target
from queen_manifests.values import Version
from queen_manifests.wanted import Wanted


class Installed(NamedTuple):
    version: Version
    target: Target
    path: str
    trusted_by: str | None
    problem: QueenError | None
    wanted: bool
    running: bool


def inventory(settings: Settings, top: Folder, wanted: Wanted) -> list[Installed]:
    running = _running(settings, top.path)
    found = []
    for version in layout.versions_among(top.names()):
        for target in TARGETS:
            path = f"{top.path}/{version}/{target.name}"
            successor = f"{top.path}/{version}/{successor_name(target)}"
            if exists(path) or exists(successor):
                trusted_by, problem = _examine(top, version, target, wanted)
                runs = version in running and is_native(target)
                is_wanted = version == wanted.version
                found.append(Installed(version, target, path, trusted_by, problem, is_wanted, runs))
    return found


def _examine(
    top: Folder, version: Version, target: Target, wanted: Wanted
) -> tuple[str | None, QueenError | None]:
    if version != wanted.version:
        wanted = Wanted(version, "its folder's name", None, {})
    try:
        with top.child(version) as folder, Engine(folder, wanted, target) as engine:
            return engine.receipt.trusted_by or "unrecorded", None
    except QueenError as error:
        return None, error


def _running(settings: Settings, tree: str) -> set[str]:
    versions = running_versions(tree)
    # A master in another container is not in our /proc, but it may share the state directory.
    with suppress(QueenError), open_state(state_path(settings)) as state:
        status = observe(state)
        if status.lock_held and isinstance(version := status.document.get("engine_version"), str):
            versions.add(version)
    return versions
