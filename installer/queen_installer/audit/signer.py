"""Who signed a release that a lock or a pin has already decided on."""

from __future__ import annotations

from queen_installer.trust.decision import Release, check_signature
from queen_installer.trust.policy import Policy
from queen_installer.trust_root import RootChoice
from queen_manifests.errors import NoVerifier, UnknownRoot, WrongSigner
from queen_manifests.signer import Signer


def with_signer(
    release: Release, policy: Policy, roots: RootChoice, claimed: Signer | None
) -> tuple[Release, str | None]:
    """Return the release with its signature, or else why the signer is not proved.

    `claimed` is the signer that a lock or a receipt records. It is never the one that is trusted.
    But a claim of the expected signer that does not hold is a forgery, and raises.
    """
    if release.signature:
        return release, None
    if release.evidence.bundle is None:
        return release, "there is no signature here to check"
    if claimed and claimed != policy.signer:
        option = "--key" if "key_sha256" in claimed else "--certificate-identity"
        return release, f"it is said to be signed by {claimed}, and no {option} names that signer"
    try:
        signature = check_signature(release.evidence, policy, roots.at_hand(policy))
    except (UnknownRoot, NoVerifier) as error:
        return release, error.message
    except WrongSigner as error:
        if claimed:
            raise
        return release, error.message
    return release._replace(signature=signature), None
