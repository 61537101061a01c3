"""What an install is asked to do, and whether it is done already."""

from __future__ import annotations

from typing import NamedTuple

from queen_host.files import sha256_of_file
from queen_host.target import is_native
from queen_installer.disk.tree import Tree
from queen_installer.obtain import Supply
from queen_installer.trust.policy import Policy
from queen_installer.trust_root import is_signer_of
from queen_launcher.become import require_exec_mount
from queen_launcher.engine import Engine, open_engine
from queen_manifests.errors import FileSystemError, QueenError
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, archive_name
from queen_manifests.receipt import BINARY_NAME, Receipt
from queen_manifests.targets import Target
from queen_manifests.values import Sha256


class Job(NamedTuple):
    supply: Supply
    target: Target
    tree: Tree
    lock_seconds: float

    @property
    def policy(self) -> Policy:
        return self.supply.policy

    @property
    def root_sha256(self) -> Sha256 | None:
        return self.supply.roots.sha256

    @property
    def binary(self) -> str:
        return f"{self.tree.path}/{self.policy.wanted.version}/{self.target.name}/{BINARY_NAME}"

    @property
    def is_native(self) -> bool:
        return is_native(self.target)


class Outcome(NamedTuple):
    changed: bool
    manifest_sha256: Sha256
    binary_sha256: Sha256 | None


def current_receipt(job: Job) -> Receipt | None:
    """Return the installation's receipt if it is whole and meets today's policy."""
    try:
        with launchable(job) as engine:
            if job.policy.needs_signature and not is_signer_of(
                job.policy, job.supply.roots, engine.receipt
            ):
                return None
            return engine.receipt if _has_its_evidence(engine, job.target) else None
    except FileSystemError:
        raise
    except QueenError:
        return None


def launchable(job: Job) -> Engine:
    """Make the launcher's own checks, so that "installed" means "will start"."""
    engine = open_engine(job.tree.path, job.tree.owners(), job.policy.wanted, job.target)
    if job.is_native:
        require_exec_mount(engine.folder)
    return engine


def _has_its_evidence(engine: Engine, target: Target) -> bool:
    """Are the files that `queen verify` needs as they were installed?"""
    receipt = engine.receipt
    kept = {
        MANIFEST_NAME: receipt.manifest_sha256,
        archive_name(receipt.version, target.name): receipt.archive_sha256,
    }
    if receipt.signer:
        kept[BUNDLE_NAME] = receipt.bundle_sha256
    try:
        for name, digest in kept.items():
            with engine.folder.open(name) as file:
                if sha256_of_file(file) != digest:
                    return False
    except FileNotFoundError:
        return False
    return True
