"""Gather what a trust decision needs: the manifest, and its bundle and trust root if any."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from queen_app.settings import Settings
from queen_installer import config
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Progress
from queen_installer.fetch.source import Source
from queen_installer.trust.decision import Evidence, Release, trust
from queen_installer.trust.policy import Policy, TrustRoot
from queen_installer.trust_root import RootChoice
from queen_manifests.errors import QueenError
from queen_manifests.wanted import Wanted

REFRESH_SECONDS = 10


class Supply(NamedTuple):
    """One engine release: where it is, and what it must show."""

    policy: Policy
    source: Source
    roots: RootChoice
    network: Network

    @classmethod
    def of(
        cls, settings: Settings, wanted: Wanted, progress: Progress, warn: Callable[[str], None]
    ) -> Supply:
        policy, network = config.policy(settings, wanted), config.network(settings, warn)
        source = Source(network, wanted.version, config.places(settings, wanted.version), progress)
        return cls(policy, source, config.root_choice(settings), network)


def obtain(supply: Supply, *, dry_run: bool = False) -> Release:
    policy, source = supply.policy, supply.source
    evidence = Evidence(str(source.manifest_at), source.manifest())
    if not policy.needs_signature:
        return trust(evidence, policy, None)
    evidence = evidence._replace(bundle=source.bundle())
    may_refresh = source.is_queens and not policy.key_der and not supply.roots.named
    fresh = _fresh_root(supply, dry_run) if may_refresh else None
    return trust(evidence, policy, fresh or supply.roots.at_hand(policy))


def _fresh_root(supply: Supply, dry_run: bool) -> TrustRoot | None:
    from queen_installer.trust_root.refresh import refresh

    seconds = min(REFRESH_SECONDS, supply.network.timeout or REFRESH_SECONDS)
    try:
        fresh = refresh(supply.roots, supply.network, seconds)
    except (QueenError, OSError) as error:
        supply.network.warn(
            f"going on with the trust root at hand, as it could not be refreshed: {error}"
        )
        return None
    if not dry_run:
        with suppress(QueenError, OSError):  # A host with no writable home still installs.
            fresh.keep(supply.roots)
    return fresh.root
