"""What an install tree holds, and how much of it can be proved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from queen_app.settings import INSTALL_PATH, Settings
from queen_host.folder import Folder
from queen_host.target import is_native
from queen_installer.audit.chain import Proof, audit_trust, follow_from_signer
from queen_installer.audit.kept import Kept, LocalCopy, NoEvidence
from queen_installer.audit.signer import require_locks_signer
from queen_installer.disk import layout
from queen_installer.disk.files import exists
from queen_installer.master import holder
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.master.errors import StateDenied
from queen_installer.master.processes import running_versions
from queen_installer.master.state import open_state
from queen_installer.master.status import observe
from queen_installer.site.probe import locate
from queen_launcher.engine import Engine
from queen_manifests.errors import FileSystemError, NoVerifier, QueenError, UnknownRoot
from queen_manifests.targets import TARGETS, Target
from queen_manifests.values import Version
from queen_manifests.wanted import Wanted


class Installed(NamedTuple):
    version: Version
    target: Target
    path: str
    running: bool | None  # None if this user cannot see


class Standing(NamedTuple):
    """How far an engine can be proved. Exactly one of the three is set."""

    proof: Proof | None = None
    not_proved: QueenError | None = None
    problem: QueenError | None = None


def inventory(settings: Settings, top: Folder) -> list[Installed]:
    running = _running(settings, top.path)
    found = []
    for version in layout.versions_among(top.names()):
        for target in TARGETS:
            path = f"{top.path}/{version}/{target.name}"
            if exists(path) or exists(f"{top.path}/{version}/{target.successor}"):
                runs = is_native(target) and (None if running is None else version in running)
                found.append(Installed(version, target, path, runs))
    return found


def place_of(settings: Settings, installed: Installed) -> str:
    """Name its tree for a table."""
    if settings.get(INSTALL_PATH):
        return settings.install_path()
    is_own = installed.path.startswith(f"{settings.app.release_tree}/")
    return "the release" if is_own else "storage"


def judge(settings: Settings, top: Folder, installed: Installed, wanted: Wanted) -> Standing:
    """The app's lock and pins speak only of its own version. Any other needs its signature."""
    version, target = installed.version, installed.target
    if version != wanted.version:
        wanted = Wanted(version, "its folder's name", None, {})
    policy, roots = audit_trust(settings, wanted)
    try:
        with top.child(version) as folder, Engine(folder, wanted, target) as engine:
            proof = follow_from_signer(engine, Kept(engine, LocalCopy()), policy, roots, target)
        require_locks_signer(proof.release, policy, roots)
    except (NoEvidence, UnknownRoot, NoVerifier) as error:
        return Standing(not_proved=error)
    except QueenError as error:
        return Standing(problem=error)
    return Standing(not_proved=proof.first_link) if proof.first_link else Standing(proof)


@contextmanager
def passing_over_an_old_tree(
    trees: list[str], path: str, warn: Callable[[str], None]
) -> Iterator[None]:
    """Once the release has a tree, a fault of the one in Queen's place does not stop a command."""
    try:
        yield
    except FileSystemError as error:
        if path == trees[0] or not exists(trees[0]):
            raise
        warn(f"the engines in storage are left out, because {error.message}")


def _running(settings: Settings, tree: str) -> set[str] | None:
    versions = running_versions(tree)
    # A master in another container is not in our /proc, but it may share the state directory.
    try:
        state_dir = locate(settings)
        with open_state(state_dir) as state:
            status = observe(state)
    except QueenError as error:
        return None if isinstance(error, StateDenied) and not versions else versions
    pid, version = (status.master or {}).get("pid"), status.document.get("engine_version")
    is_visible = isinstance(pid, int) and holder.find(pid, f"{state_dir}/{MASTER_LOCK}")
    if status.lock_held and isinstance(version, str) and not is_visible:
        versions.add(version)
    return versions
