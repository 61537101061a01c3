"""The one place where bytes become a trusted manifest: a function of them, a policy and a root."""

from __future__ import annotations

from typing import NamedTuple

from queen_host.files import sha256
from queen_installer.trust.bundle import Signature, resaved_hint
from queen_installer.trust.policy import Policy, TrustRoot
from queen_manifests.errors import BadSignature, Untrusted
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
    data: bytes
    sha256: Sha256
    signature: Signature | None
    lock: Lock | None


def trust(evidence: Evidence, policy: Policy, root: TrustRoot | None) -> Release:
    """`root` is needed only if the policy needs a keyless signature."""
    where, data, wanted = evidence.where, evidence.manifest, policy.wanted
    digest = sha256(data)
    hint = resaved_hint(data) or "Do not use this copy. Check the source, the version and the pin."
    wanted.require_manifest(digest, where, hint)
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
    return Release(manifest, data, digest, signature, wanted.lock)


def check_signature(evidence: Evidence, policy: Policy, root: TrustRoot | None) -> Signature:
    """The verifiers are slow to import, so only the needed one is."""
    if evidence.bundle is None:
        raise BadSignature(
            "signature.missing",
            f"there is no signature for {evidence.where}",
            "Verify by the lock, pin or signer that it was installed by, or name a local copy of "
            "the release with --base-url.",
        )
    if policy.key_der:
        from queen_installer.trust.keyed import verify_keyed

        return verify_keyed(evidence.manifest, evidence.bundle, policy.key_der)
    from queen_installer.trust.keyless import verify_keyless

    if root is None:
        raise ValueError("a keyless signature cannot be checked without a trust root")
    return verify_keyless(evidence.manifest, evidence.bundle, policy.signer, root)
