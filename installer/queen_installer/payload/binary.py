"""The one way from a trusted release to its binary."""

from __future__ import annotations

from typing import IO, NamedTuple

from queen_installer.payload.archive import VerifiedArchive, unpack
from queen_installer.system import verbose
from queen_installer.trust.decision import Release, lock_mismatch
from queen_manifests.manifest import Artifact
from queen_manifests.targets import BY_NAME
from queen_manifests.values import Sha256


class VerifiedBinary(NamedTuple):
    """It came out of the release's archive, fits its target, and is the lock's if there is one."""

    artifact: Artifact
    sha256: Sha256


def verified_binary(
    release: Release, archive: VerifiedArchive, copy: IO[bytes] | None = None
) -> VerifiedBinary:
    artifact, digest = archive.artifact, unpack(archive, copy)
    if release.lock and release.lock.for_target(BY_NAME[artifact.platform]).binary_sha256 != digest:
        raise lock_mismatch(artifact.platform)
    verbose.say(f"check: {artifact.filename} has the manifest's SHA-256, and its engine fits")
    return VerifiedBinary(artifact, digest)
