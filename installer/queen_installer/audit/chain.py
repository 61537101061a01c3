"""Follow the chain from a signature, pin or lock to the bytes on disk. No receipt is proof."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from queen_app.settings import Settings
from queen_host.files import sha256
from queen_host.ownership import Owners
from queen_installer.audit.kept import Kept, LocalCopy
from queen_installer.audit.signer import require_locks_signer, with_signer
from queen_installer.payload.archive import verified_in_place
from queen_installer.payload.binary import verified_binary
from queen_installer.supply import config
from queen_installer.system import verbose
from queen_installer.trust.decision import Evidence, Release, trust
from queen_installer.trust.policy import Policy
from queen_installer.trust_root import RootChoice
from queen_launcher.engine import Engine, first_engine
from queen_manifests.errors import (
    NoSignature,
    NoVerifier,
    QueenError,
    UnknownRoot,
    Untrusted,
    WrongSigner,
)
from queen_manifests.manifest import Artifact
from queen_manifests.targets import Target
from queen_manifests.values import Sha256
from queen_manifests.wanted import Wanted

_MEND = "Run `queen supervisor-install`, and find out what changed it."


class Proof(NamedTuple):
    release: Release
    artifact: Artifact
    binary: str
    binary_sha256: Sha256
    owner_uid: int
    trusted_by: str
    # Why the first link could not be checked here. Every link below it has held all the same.
    first_link: QueenError | None = None
    # Under a lock or a pin, which need no signer: why none was proved.
    signer_not_proved: str | None = None

    def required(self) -> Proof:
        if self.first_link:
            raise self.first_link
        return self


def prove(
    settings: Settings, wanted: Wanted, target: Target, owners: Owners | None = None
) -> Proof:
    """Prove the engine that the launcher would start, and the signer that the lock names.

    Anything wrong with either raises.
    """
    proof = prove_engine(settings, wanted, target, owners)
    require_locks_signer(proof.release, *audit_trust(settings, wanted))
    return proof


def prove_engine(
    settings: Settings, wanted: Wanted, target: Target, owners: Owners | None = None
) -> Proof:
    """For an install, which trusts the lock: a signature that cannot be verified is only noted."""
    policy, roots = audit_trust(settings, wanted)
    owners = owners or auditing_owners(settings)
    with first_engine(settings.trees(), wanted, target, owners) as engine:
        kept = Kept(engine, LocalCopy.of(settings, wanted.version, target))
        return follow_from_signer(engine, kept, policy, roots, target)


def audit_trust(settings: Settings, wanted: Wanted) -> tuple[Policy, RootChoice]:
    return config.policy(settings, wanted).for_audit(), config.root_choice(settings)


def follow_from_signer(
    engine: Engine, kept: Kept, policy: Policy, roots: RootChoice, target: Target
) -> Proof:
    """Also find out who signed, where a lock or a pin made that unnecessary."""
    proof, lock = follow(engine, kept, policy, roots, target), policy.wanted.lock
    if proof.first_link:
        return proof
    claimed = (lock.signer if lock else None) or engine.receipt.signer
    release, why = with_signer(proof.release, policy, roots, claimed)
    return proof._replace(release=release, signer_not_proved=why)


def follow(engine: Engine, kept: Kept, policy: Policy, roots: RootChoice, target: Target) -> Proof:
    evidence, lock = kept.evidence(), policy.wanted.lock
    if evidence.bundle is None and lock:
        evidence = evidence._replace(bundle=lock.bundle)
    release, first_link = _first_link(evidence, policy, roots)
    artifact, receipt = release.manifest.artifact(target), engine.receipt
    with kept.archive(artifact.filename) as file:
        released = verified_binary(release, verified_in_place(artifact, file)).sha256
    if released != receipt.binary_sha256:  # The Engine has held the binary to this digest.
        raise Untrusted(
            "binary.not_released",
            f"{engine.path} has SHA-256 {receipt.binary_sha256}, but the released engine has "
            f"{released}: the engine and its receipt were both rewritten",
            _MEND,
        )
    _require_true_receipt(engine, release, artifact)
    verbose.say(f"check: {engine.path} is the engine in that archive")
    owner = os.fstat(engine.folder.fd).st_uid
    return Proof(release, artifact, engine.path, released, owner, policy.trusted_by, first_link)


def _require_true_receipt(engine: Engine, release: Release, artifact: Artifact) -> None:
    receipt = engine.receipt
    claimed = receipt.manifest_sha256, receipt.source_commit, receipt.archive_sha256
    if claimed != (release.sha256, release.manifest.source_commit, artifact.sha256):
        message = f"the receipt in {engine.folder.path} disagrees with the trusted manifest"
        raise Untrusted("receipt.mismatch", message, _MEND)


def auditing_owners(settings: Settings) -> Owners:
    """A command that runs nothing from a tree may look at one that any single user owns."""
    owners = settings.trusted_owners(os.geteuid())
    for path in settings.trees():
        with suppress(OSError):
            owners |= {os.lstat(path).st_uid}
    return owners


def _first_link(
    evidence: Evidence, policy: Policy, roots: RootChoice
) -> tuple[Release, QueenError | None]:
    try:
        root = roots.at_hand(policy) if policy.needs_signature and evidence.bundle else None
        return trust(evidence, policy, root), None
    except (NoSignature, WrongSigner, UnknownRoot, NoVerifier) as error:
        if policy.is_named:
            raise
        # It may have been installed by a key or pin that is not at hand. That is no proof and no
        # fault, so go on from the manifest as it is: a break further down is still a fault.
        itself = {"its own SHA-256": sha256(evidence.manifest)}
        as_it_is = Wanted(policy.wanted.version, policy.wanted.origin, None, itself)
        return trust(evidence, policy._replace(wanted=as_it_is), None), error
