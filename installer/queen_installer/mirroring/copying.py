"""Add a verified release to a mirror. A file that is already there is never replaced."""

from __future__ import annotations

import os
from functools import partial

from queen_app.version import Choice
from queen_installer.disk import files
from queen_installer.disk.output import OutputFolder
from queen_installer.fetch.reader import Progress
from queen_installer.fetch.source import Source
from queen_installer.mirroring.checking import check_archive, with_mirrors_bundle
from queen_installer.mirroring.mirror import Copy, Mirror
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.supply.obtain import Supply, obtain
from queen_installer.trust.bundle import require_about
from queen_installer.trust.decision import Release
from queen_manifests.codes import Code
from queen_manifests.errors import AccessRefused, BadSignature, QueenError, Untrusted, WrongArchive
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, Artifact, checksum_file


def copy_release(mirror: Mirror, choice: Choice, progress: Progress) -> Copy:
    supply, copy = mirror.supply(choice, progress), mirror.as_source(choice[0])
    release = obtain(supply)
    artifacts = supply.source.artifacts(release.manifest, mirror.targets)
    with OutputFolder.create(mirror.folder(choice[0]), follow=False) as folder:
        before = set(os.listdir(folder.fd))
        for name in before:
            if name.startswith(".queen-supervisor-") and name.endswith(".partial"):
                files.discard(folder.fd, name)
        if MANIFEST_NAME in before and copy.manifest() != release.evidence.manifest:
            raise _conflict(folder, MANIFEST_NAME)
        for artifact in artifacts:
            _add_archive(folder, supply.source, release, artifact)
        if BUNDLE_NAME not in before:
            _add_bundle(folder, supply, release)
        elif not _bundle_fits(copy, supply, release):
            raise _conflict(folder, BUNDLE_NAME)
        # Last, so that whoever can see a manifest can fetch what it names.
        _add(folder, *checksum_file(MANIFEST_NAME, release.sha256))
        _add(folder, MANIFEST_NAME, release.evidence.manifest)
        added = sorted(set(os.listdir(folder.fd)) - before)
    return mirror.describe(release, supply.policy, artifacts, added)


def _add_archive(
    folder: OutputFolder, source: Source, release: Release, artifact: Artifact
) -> None:
    if folder.has(artifact.filename):
        try:
            check_archive(os.path.join(folder.path, artifact.filename), release, artifact)
        except WrongArchive:
            raise _conflict(folder, artifact.filename) from None
    else:
        with folder.replacing(artifact.filename) as file:
            verified = source.archive(artifact, partial(archive.receive, artifact, file))
            verified_binary(release, verified)
    _add(folder, *checksum_file(artifact.filename, artifact.sha256))


def _add_bundle(folder: OutputFolder, supply: Supply, release: Release) -> None:
    # If a digest decided, we did not need it. Those who install without one will.
    try:
        bundle = release.evidence.bundle or supply.source.bundle()
        require_about(bundle, release.sha256)
    except (BadSignature, AccessRefused) as error:
        supply.network.warn(
            f"{folder.path} gets no signature, so an install from it needs a lock or "
            f"--manifest-sha256: {error}"
        )
    else:
        _add(folder, BUNDLE_NAME, bundle)


def _bundle_fits(copy: Source, supply: Supply, release: Release) -> bool:
    """If the source's signature was verified, the one in the mirror must verify too."""
    try:
        theirs, _ = with_mirrors_bundle(supply, release, copy.bundle())
    except QueenError:
        return False
    return bool(theirs.signature or not release.signature)


def _add(folder: OutputFolder, name: str, data: bytes) -> None:
    if not folder.has(name):
        folder.write(name, data)
    elif not folder.holds(name, data):
        raise _conflict(folder, name)


def _conflict(folder: OutputFolder, name: str) -> QueenError:
    codes: dict[str, Code] = {MANIFEST_NAME: "manifest.conflict", BUNDLE_NAME: "signature.conflict"}
    return Untrusted(
        codes.get(name, "archive.conflict"),
        f"{folder.path}/{name} already exists, and differs from the verified release",
        "A mirror's files are never replaced. Find out why it differs, remove it, and run this "
        "again.",
    )
