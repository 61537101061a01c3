"""What an install is asked to do, and whether it is done already."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from queen_host.target import is_native
from queen_installer.audit import chain
from queen_installer.audit.kept import Kept, LocalCopy
from queen_installer.disk.tree import Tree
from queen_installer.supply.cache import Cache
from queen_installer.supply.obtain import Supply
from queen_installer.trust.decision import Release
from queen_launcher.become import require_exec_mount
from queen_launcher.engine import Engine, open_engine
from queen_manifests.errors import FileSystemError, NotInstalled, QueenError, Untrusted
from queen_manifests.receipt import BINARY_NAME, REINSTALL, Receipt
from queen_manifests.targets import Target
from queen_manifests.values import Sha256


class Job(NamedTuple):
    supply: Supply
    target: Target
    tree: Tree
    lock_seconds: float
    cache: Callable[[], Cache] = Cache  # An unchanged install never asks for it.

    @property
    def binary(self) -> str:
        version = self.supply.policy.wanted.version
        return f"{self.tree.path}/{version}/{self.target.name}/{BINARY_NAME}"

    @property
    def is_native(self) -> bool:
        return is_native(self.target)


class Outcome(NamedTuple):
    changed: bool
    manifest_sha256: Sha256
    binary_sha256: Sha256 | None
    replaced_because: str | None = None
    trust_root: str | None = None  # that its signature was verified against, if not Sigstore's


class Found(NamedTuple):
    """An installation that was proved just now, or its fault. Neither, if there is none."""

    proved: Receipt | None = None
    fault: str | None = None
    trust_root: str | None = None


def examine(job: Job) -> Found:
    try:
        with launchable(job) as engine:
            return Found(engine.receipt, trust_root=_prove(job, engine).trust_root)
    except FileSystemError:
        raise
    except NotInstalled:
        return Found()
    except QueenError as error:
        return Found(fault=error.message)


def launchable(job: Job) -> Engine:
    """Make the launcher's own checks, so that "installed" means "will start"."""
    engine = open_engine(job.tree.path, job.tree.owners, job.supply.policy.wanted, job.target)
    if job.is_native:
        require_exec_mount(engine.folder)
    return engine


def _prove(job: Job, engine: Engine) -> Release:
    """Unpack the archive even under a lock, as nobody signed the lock's digest of the engine."""
    policy, kept = job.supply.policy, Kept(engine, LocalCopy())
    release = chain.follow(engine, kept, policy, job.supply.roots, job.target).required().release
    lock = policy.wanted.lock
    if lock and lock.bundle and not release.signature and kept.evidence().bundle != lock.bundle:
        message = f"{engine.folder.path} does not have the signature that is in the lock"
        raise Untrusted("signature.missing", message, REINSTALL)
    return release
