"""Gather what a trust decision needs: the manifest, and its bundle and trust root if any."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from queen_app.settings import Settings
from queen_installer.fetch.reader import timeout
from queen_installer.fetch.source import Source
from queen_installer.trust.bundle import Signature
from queen_installer.trust.decision import Release, trust
from queen_installer.trust.policy import Policy
from queen_manifests.errors import QueenError

if TYPE_CHECKING:
    from queen_installer.trust_root.store import TrustRoot

REFRESH_SECONDS = 10


def obtain(
    settings: Settings,
    policy: Policy,
    source: Source,
    warn: Callable[[str], None],
    *,
    dry_run: bool = False,
) -> Release:
    def check(data: bytes) -> Signature:
        bundle = source.bundle()
        if policy.key_der or not source.is_queens or settings.get("trusted_root"):
            return check_signature(settings, policy, data, bundle)
        with _fresh_root(settings, warn, dry_run) as root:
            return check_signature(settings, policy, data, bundle, root)

    return trust(policy, source.manifest(), str(source.manifest_at), check)


def check_signature(
    settings: Settings, policy: Policy, data: bytes, bundle: bytes, root: TrustRoot | None = None
) -> Signature:
    """Needs no network. The verifiers are slow to import, so only the needed one is."""
    if policy.key_der:
        from queen_installer.trust.keyed import verify_keyed

        return verify_keyed(data, bundle, policy.key_der)
    from queen_installer.trust.keyless import verify_keyless
    from queen_installer.trust_root.store import current_root

    return verify_keyless(data, bundle, policy.signer, root or current_root(settings))


@contextmanager
def _fresh_root(
    settings: Settings, warn: Callable[[str], None], dry_run: bool
) -> Iterator[TrustRoot | None]:
    from queen_installer.trust_root.refresh import refresh

    with ExitStack() as stack:
        try:
            fresh = stack.enter_context(refresh(settings, min(REFRESH_SECONDS, timeout(settings))))
        except (QueenError, OSError) as error:
            warn(f"going on with the trust root at hand, as it could not be refreshed: {error}")
            fresh = None
        if fresh and not dry_run:
            with suppress(QueenError, OSError):  # A host with no writable home still installs.
                fresh.keep(settings)
        yield fresh.root if fresh else None
