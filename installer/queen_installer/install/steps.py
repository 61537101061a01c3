"""The steps of an install that has something to do."""

from __future__ import annotations

import os
from functools import partial

from queen_host.files import sha256, sha256_of_file
from queen_installer.disk.writer import Staging, TreeWriter
from queen_installer.fetch.location import Url
from queen_installer.install.job import Job, Outcome, examine, launchable
from queen_installer.payload import archive, probe
from queen_installer.payload.binary import VerifiedBinary, verified_binary
from queen_installer.supply.cache import NO_CACHE
from queen_installer.supply.obtain import obtain, obtain_cached, receive_archive
from queen_installer.trust.decision import Release
from queen_launcher.become import require_exec_mount
from queen_manifests.errors import FileSystemError, Unreadable, Untrusted
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME
from queen_manifests.receipt import BINARY_NAME, RECEIPT_NAME, Receipt
from queen_manifests.values import Sha256


def install_anew(job: Job, force: bool) -> Outcome:
    with TreeWriter.acquire(job.tree, job.lock_seconds) as writer:
        found = examine(job)  # Another installer may have done the work while we waited.
        changed = force or found.proved is None
        trust_root = _replace(writer, job, force).trust_root if changed else found.trust_root
        with launchable(job) as engine:
            digests = engine.receipt.manifest_sha256, engine.receipt.binary_sha256
            return Outcome(changed, *digests, found.fault, trust_root)


def dry_run(job: Job, fault: str | None) -> Outcome:
    """Trust the manifest and check the source's archive against it, keeping neither."""
    import tempfile  # An install pays for every import.

    release = obtain(job.supply, dry_run=True)
    artifact = release.manifest.artifact(job.target)
    if release.lock:  # Only the archive can prove the lock's digest of the engine.
        with tempfile.TemporaryFile() as file:
            verified = job.supply.source.archive(artifact, partial(archive.receive, artifact, file))
            digest = verified_binary(release, verified).sha256
    else:
        job.supply.source.archive(artifact, partial(archive.require_digest, artifact, copy=None))
        digest = None
    return Outcome(True, release.sha256, digest, fault, release.trust_root)


def _replace(writer: TreeWriter, job: Job, force: bool) -> Release:
    if job.is_native:
        require_exec_mount(writer.top)
    cache = job.cache()
    readable = NO_CACHE if force else cache
    release = obtain_cached(job.supply, readable, job.target)
    artifact = release.manifest.artifact(job.target)
    with writer.stage(release.manifest.version) as staging:
        with (
            staging.new_file(artifact.filename) as kept,
            staging.new_file(BINARY_NAME, 0o755) as file,
        ):
            verified, was_downloaded = receive_archive(job.supply, readable, artifact, kept)
            binary = verified_binary(release, verified, file)
        digests = {artifact.filename: artifact.sha256, BINARY_NAME: binary.sha256}
        for name, data in _records(job, release, binary).items():
            staging.write(name, data)
            digests[name] = sha256(data)
        # Only now, with every digest held and the file closed for writing, does it run.
        if job.is_native:
            probe.require_version(staging.folder, release.manifest.version)
            _require_untouched(staging, digests)
        writer.publish(staging, job.target)
        if was_downloaded or isinstance(job.supply.source.manifest_at, Url):
            with staging.folder.open(artifact.filename) as published:
                source = str(job.supply.source.manifest_at)
                note = cache.keep(source, release, artifact, published if was_downloaded else None)
            if note:
                job.supply.network.warn(note)
    return release


def _records(job: Job, release: Release, binary: VerifiedBinary) -> dict[str, bytes]:
    evidence, signature = release.evidence, release.signature
    receipt: dict[str, object] = {
        "version": release.manifest.version,
        "target": job.target.triple,
        "source_commit": release.manifest.source_commit,
        "manifest_sha256": release.sha256,
        "archive_filename": binary.artifact.filename,
        "archive_sha256": binary.artifact.sha256,
        "binary_sha256": binary.sha256,
        "trusted_by": job.supply.policy.trusted_by,
        "signer": signature and signature.signer,
        "bundle_sha256": sha256(evidence.bundle) if evidence.bundle else None,
        "version_checked": job.is_native,
    }
    records = {MANIFEST_NAME: evidence.manifest, RECEIPT_NAME: Receipt(receipt).encode()}
    return records | ({BUNDLE_NAME: evidence.bundle} if evidence.bundle else {})


def _require_untouched(staging: Staging, digests: dict[str, Sha256]) -> None:
    """Refuse what the binary changed. It may have run as the user who owns this folder."""
    try:
        named = os.lstat(staging.name, dir_fd=staging.versions.fd)
        found = {}
        for name in staging.folder.names():
            with staging.folder.open(name) as file:
                found[name] = sha256_of_file(file)
        staging.folder.admit(named, staging.folder.path)
        if os.path.samestat(named, os.fstat(staging.folder.fd)) and found == digests:
            return
    except (FileNotFoundError, FileSystemError) as error:
        if isinstance(error, Unreadable):
            raise
    raise Untrusted(
        "binary.interfered",
        f"the release's `{BINARY_NAME} --version` changed the files that were being installed",
        "Nothing was installed. Tell the release's publisher.",
    )
