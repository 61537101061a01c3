"""The one place where bytes become a trusted manifest. No I/O."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from queen_host.files import sha256
from queen_installer.trust.bundle import Signature, resaved_hint
from queen_installer.trust.policy import Policy
from queen_manifests.errors import Untrusted
from queen_manifests.lock import Lock
from queen_manifests.manifest import Artifact, Manifest
from queen_manifests.targets import BY_NAME
from queen_manifests.values import Sha256


class Release(NamedTuple):
    """A manifest that met the policy. Whatever uses a manifest asks for one of these."""

    manifest: Manifest
    data: bytes
    sha256: Sha256
    signature: Signature | None
    lock: Lock | None

    def require_locked(self, artifact: Artifact, binary_sha256: Sha256) -> None:
        """Hold an unpacked archive to the lock, if there is one."""
        if self.lock is None:
            return
        locked = self.lock.for_target(BY_NAME[artifact.platform])
        if (locked.archive_sha256, locked.binary_sha256) != (artifact.sha256, binary_sha256):
            raise Untrusted(
                "pin.lock_mismatch",
                f"the lock's digests for {artifact.platform} are not those of the release it names",
                "The lock was edited. Restore it from version control, or run `queen lock`.",
            )


def trust(
    policy: Policy, data: bytes, where: str, check_signature: Callable[[bytes], Signature]
) -> Release:
    digest = sha256(data)
    hint = resaved_hint(data) or "Do not use this copy. Check the source, the version and the pin."
    policy.wanted.require_manifest(digest, where, hint)
    signature = check_signature(data) if policy.needs_signature else None
    # Only now is it parsed.
    manifest = Manifest.parse(data, where)
    if manifest.version != policy.wanted.version:
        # A genuine manifest of another version: a mix-up, or a downgrade.
        raise Untrusted(
            "manifest.version",
            f"{where} is release {manifest.version}, but {policy.wanted.origin} "
            f"wants {policy.wanted.version}",
            "Use that version's manifest, or name the version with --supervisor-version.",
        )
    return Release(manifest, data, digest, signature, policy.wanted.lock)
