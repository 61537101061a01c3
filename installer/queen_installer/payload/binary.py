"""The one way from a trusted release to its binary."""

from __future__ import annotations

from typing import IO, NamedTuple

from queen_installer.payload.archive import VerifiedArchive, unpack
from queen_installer.trust.decision import Release
from queen_manifests.errors import Untrusted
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
    if release.lock:
        locked = release.lock.for_target(BY_NAME[artifact.platform])
        if (locked.archive_sha256, locked.binary_sha256) != (artifact.sha256, digest):
            raise Untrusted(
                "pin.lock_mismatch",
                f"the lock's digests for {artifact.platform} are not those of the release it names",
                "The lock was edited. Restore it from version control, or run `queen lock`.",
            )
    return VerifiedBinary(artifact, digest)
