"""The steps of an install that has something to do."""

from __future__ import annotations

import tempfile
from functools import partial

from queen_host.files import sha256
from queen_installer.disk.files import exists
from queen_installer.disk.handover import hand_over, require_only_ours
from queen_installer.disk.writer import Staging, TreeWriter
from queen_installer.install.job import Job, Outcome, current_receipt, launchable
from queen_installer.obtain import obtain
from queen_installer.payload import archive, probe
from queen_installer.payload.binary import verified_binary
from queen_installer.trust.decision import Release
from queen_launcher.become import require_exec_mount
from queen_manifests.errors import QueenError
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME
from queen_manifests.receipt import BINARY_NAME, RECEIPT_NAME, Receipt
from queen_manifests.values import Sha256


def install_anew(job: Job, force: bool) -> Outcome:
    _require_fit_to_hand_over(job)
    is_new = not exists(job.tree.path)
    with TreeWriter.acquire(job.tree, job.lock_seconds) as writer:
        try:
            # Another installer may have done the work while we waited.
            changed = force or current_receipt(job) is None
            if changed:
                _replace(writer, job)
        except QueenError:
            if is_new:  # An empty tree of root's would bar the owner from their own storage.
                _hand_over(writer, job)
            raise
        changed |= _hand_over(writer, job)
        with launchable(job) as engine:
            return Outcome(changed, engine.receipt.manifest_sha256, engine.receipt.binary_sha256)


def dry_run(job: Job) -> Outcome:
    """Trust the manifest and check the archive's digest, keeping neither."""
    _require_fit_to_hand_over(job)
    release = obtain(job.supply, dry_run=True)
    artifact = release.manifest.artifact(job.target)
    if release.lock is None:
        job.supply.source.archive(artifact, partial(archive.require_digest, artifact, copy=None))
        return Outcome(True, release.sha256, None)
    with tempfile.TemporaryFile() as file:
        verified = job.supply.source.archive(artifact, partial(archive.receive, artifact, file))
        return Outcome(True, release.sha256, verified_binary(release, verified).sha256)


def _replace(writer: TreeWriter, job: Job) -> None:
    if job.is_native:
        require_exec_mount(writer.top)
    release = obtain(job.supply)
    with writer.stage(release.manifest.version) as staging:
        _fill(staging, job, release)
        writer.publish(staging, job.target)


def _hand_over(writer: TreeWriter, job: Job) -> bool:
    if job.tree.owner is None or job.tree.is_handed_over():
        return False
    hand_over(writer, job.tree.owner)
    return True


def _fill(staging: Staging, job: Job, release: Release) -> None:
    artifact = release.manifest.artifact(job.target)
    with (
        staging.new_file(artifact.filename) as kept,
        staging.new_file(BINARY_NAME, 0o755) as binary,
    ):
        verified = job.supply.source.archive(artifact, partial(archive.receive, artifact, kept))
        binary_sha256 = verified_binary(release, verified, binary).sha256
    receipt = _receipt(job, release, binary_sha256)
    # Only now, with every digest held and the file closed for writing, does it run.
    if job.is_native:
        probe.require_version(staging.folder, receipt.version, job.tree.owner)
    staging.write(MANIFEST_NAME, release.data)
    if release.signature:
        staging.write(BUNDLE_NAME, release.signature.bundle)
    staging.write(RECEIPT_NAME, receipt.encode())


def _receipt(job: Job, release: Release, binary_sha256: Sha256) -> Receipt:
    artifact, signature = release.manifest.artifact(job.target), release.signature
    return Receipt(
        {
            "version": release.manifest.version,
            "target": job.target.triple,
            "source_commit": release.manifest.source_commit,
            "manifest_sha256": release.sha256,
            "archive_filename": artifact.filename,
            "archive_sha256": artifact.sha256,
            "binary_sha256": binary_sha256,
            "trusted_by": job.policy.trusted_by,
            "signer": signature and signature.signer,
            "bundle_sha256": signature and sha256(signature.bundle),
            "trust_root_sha256": signature and job.root_sha256,
            "version_checked": job.is_native,
        }
    )


def _require_fit_to_hand_over(job: Job) -> None:
    """Refuse before writing anything, even the lock file, in a folder such as /opt."""
    if job.tree.owner and exists(job.tree.path):
        with job.tree.open() as top:
            require_only_ours(top, job.tree.owner)
