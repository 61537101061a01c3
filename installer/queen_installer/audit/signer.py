"""Who signed a release that a lock or a pin has already decided on."""

from __future__ import annotations

from queen_installer.system.origin import BIN_QUEEN
from queen_installer.trust.bundle import require_about
from queen_installer.trust.decision import Release, check_signature
from queen_installer.trust.policy import Policy
from queen_installer.trust_root import RootChoice
from queen_manifests.errors import NoSignature, NoVerifier, UnknownRoot, WrongSigner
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
        return release, f"the recorded signer is {claimed}; to verify that, name it with {option}"
    try:
        signature = check_signature(release.evidence, policy, roots.at_hand(policy))
    except (UnknownRoot, NoVerifier) as error:
        return release, error.message
    except WrongSigner as error:
        if claimed:
            raise
        return release, error.message
    return release._replace(signature=signature), None


def require_locks_signer(release: Release, policy: Policy, roots: RootChoice) -> None:
    """A lock that names the expected signer must have a signature of theirs that verifies.

    Anyone can write that name beside a bundle from a log that nobody knows. So here a signature
    that cannot be verified fails like a false one, except in bin/queen, which has no verifier.
    """
    lock = release.lock
    if lock is None or lock.signer != policy.signer:
        return
    bundle = lock.bundle or release.evidence.bundle
    if bundle is None and lock.manifest is None:
        return  # 0.1.0 kept no signature in a lock. Such a lock counts as a pin, with no signer.
    if BIN_QUEEN:
        if bundle:
            require_about(bundle, release.sha256)
    elif bundle is None:
        raise NoSignature(
            "signature.missing",
            f"the lock says that {lock.signer} signed this engine, but it has no signature",
            "On your own machine, run `queen lock` and commit the lock.",
        )
    elif release.signature is None or release.signature.bundle != bundle:
        check_signature(release.evidence._replace(bundle=bundle), policy, roots.at_hand(policy))
