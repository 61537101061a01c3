"""Verify a release in a mirror, with no request."""

from __future__ import annotations

import os

from queen_app.version import Choice
from queen_host.files import open_regular
from queen_installer.audit.signer import with_signer
from queen_installer.mirroring.mirror import Copy, Mirror
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.supply.obtain import Supply
from queen_installer.trust.bundle import require_about
from queen_installer.trust.decision import Evidence, Release, trust
from queen_manifests.errors import Unavailable
from queen_manifests.manifest import Artifact


def check_release(mirror: Mirror, choice: Choice) -> Copy:
    supply, copy = mirror.supply(choice), mirror.as_source(choice[0])
    policy = supply.policy.for_audit()
    evidence = Evidence(str(copy.manifest_at), copy.manifest())
    if policy.needs_signature or os.path.lexists(str(copy.bundle_at)):
        evidence = evidence._replace(bundle=copy.bundle())
    root = supply.roots.at_hand(policy) if policy.needs_signature else None
    release, not_proved = with_mirrors_bundle(
        supply, trust(evidence, policy, root), evidence.bundle
    )
    artifacts = copy.artifacts(release.manifest, mirror.targets)
    for artifact in artifacts:
        path = os.path.join(mirror.folder(choice[0]), artifact.filename)
        if not os.path.lexists(path):
            raise Unavailable(
                "unavailable.asset",
                f"{path} is missing",
                "Copy it again. If the mirror has only some targets, name them with --target.",
            )
        check_archive(path, release, artifact)
    return mirror.describe(release, policy, artifacts, [])._replace(signer_not_proved=not_proved)


def with_mirrors_bundle(
    supply: Supply, release: Release, bundle: bytes | None
) -> tuple[Release, str | None]:
    """Return the release with this bundle's signature, or else why that cannot be verified."""
    if release.signature and bundle == release.signature.bundle:
        return release, None
    if bundle is not None:
        require_about(bundle, release.sha256)
    theirs = release._replace(evidence=release.evidence._replace(bundle=bundle), signature=None)
    claimed = release.lock.signer if release.lock else None
    return with_signer(theirs, supply.policy, supply.roots, claimed)


def check_archive(path: str, release: Release, artifact: Artifact) -> None:
    with open_regular(path) as file:
        verified_binary(release, archive.verified_in_place(artifact, file))
