"""The one place where bytes become a trusted manifest: a function of them, a policy and a root."""

from __future__ import annotations

from typing import NamedTuple

from queen_host.files import sha256
from queen_installer.system import verbose
from queen_installer.trust.bundle import Signature, resaved_hint
from queen_installer.trust.policy import Policy, TrustRoot
from queen_installer.trust.verifiers import loading_verifier
from queen_manifests.errors import NoSignature, Untrusted
from queen_manifests.lock import Lock
from queen_manifests.manifest import Manifest
from queen_manifests.values import Sha256


class Evidence(NamedTuple):
    """What is offered as a release. None of it is believed yet."""

    where: str
    manifest: bytes
    bundle: bytes | None = None


class Release(NamedTuple):
    """A manifest that met the policy. Whatever uses a manifest asks for one of these."""

    manifest: Manifest
    evidence: Evidence  # Its bundle was checked only if there is a signature.
    sha256: Sha256
    signature: Signature | None
    lock: Lock | None

    @property
    def trust_root(self) -> str | None:
        """The one that its signature was verified against, unless that is Sigstore's own."""
        return self.signature.trust_root if self.signature else None


def trust(evidence: Evidence, policy: Policy, root: TrustRoot | None) -> Release:
    """`root` is needed only if the policy needs a keyless signature."""
    where, data, wanted = evidence.where, evidence.manifest, policy.wanted
    digest = sha256(data)
    if set(wanted.digests.values()) - {digest}:
        hint = resaved_hint(data, wanted.digests.values())
        wanted.require_manifest(digest, where, hint or _WRONG_COPY)
    for origin in wanted.digests:
        verbose.say(f"check: {where} has the SHA-256 that {origin} requires")
    signature = check_signature(evidence, policy, root) if policy.needs_signature else None
    # Only now is it parsed.
    manifest = Manifest.parse(data, where)
    if manifest.version != wanted.version:
        # A genuine manifest of another version: a mix-up, or a downgrade.
        raise Untrusted(
            "manifest.version",
            f"{where} is release {manifest.version}, but {wanted.origin} wants {wanted.version}",
            "Use that version's manifest, or name the version with --supervisor-version.",
        )
    if wanted.lock:
        _require_locked_archives(manifest, wanted.lock)
    verbose.say(f"check: {where} is release {manifest.version}, as {wanted.origin} wants")
    return Release(manifest, evidence, digest, signature, wanted.lock)


def check_signature(evidence: Evidence, policy: Policy, root: TrustRoot | None) -> Signature:
    """The verifiers are slow to import, so only the needed one is."""
    if evidence.bundle is None:
        raise NoSignature(
            "signature.missing",
            f"there is no signature for {evidence.where}",
            "Give the lock or pin that it was installed by, or run `queen supervisor-install`.",
        )
    if policy.key_der:
        with loading_verifier():
            from queen_installer.trust.keyed import verify_keyed

        signature = verify_keyed(evidence.manifest, evidence.bundle, policy.key_der)
    else:
        with loading_verifier():
            from queen_installer.trust.keyless import verify_keyless

        if root is None:
            raise ValueError("a keyless signature cannot be checked without a trust root")
        signature = verify_keyless(evidence.manifest, evidence.bundle, policy.signer, root)
    verbose.say(f"check: {evidence.where} was signed by {signature}")
    return signature


def lock_mismatch(platform: str) -> Untrusted:
    return Untrusted(
        "pin.lock_mismatch",
        f"the lock's digests for {platform} are not those of the release that it names",
        "The lock was edited. Restore it from version control, or run `queen lock` on your own "
        "machine.",
    )


def _require_locked_archives(manifest: Manifest, lock: Lock) -> None:
    released = {artifact.platform: artifact.sha256 for artifact in manifest.artifacts}
    for platform, locked in lock.targets.items():
        if released.get(platform) != locked.archive_sha256:
            raise lock_mismatch(platform)


_WRONG_COPY = "Do not use this copy. Check the source, the version and the pin."
