"""Get a trusted manifest and its archive: from the lock, else the cache, else the source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, NamedTuple

from queen_app.settings import Settings
from queen_host.files import CHUNK, sha256
from queen_installer.fetch.location import LocalPath, Url
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Progress
from queen_installer.fetch.source import Places, Source
from queen_installer.payload import archive
from queen_installer.supply import config
from queen_installer.supply.cache import Cache
from queen_installer.system import verbose
from queen_installer.trust.bundle import require_about
from queen_installer.trust.decision import Evidence, Release, trust
from queen_installer.trust.policy import Policy, TrustRoot
from queen_installer.trust.verifiers import loading_verifier, require_verifier
from queen_installer.trust_root import RootChoice
from queen_manifests.errors import (
    QueenError,
    SettingsError,
    Unavailable,
    Untrusted,
    WrongArchive,
    WrongSigner,
)
from queen_manifests.manifest import Artifact
from queen_manifests.targets import Target
from queen_manifests.wanted import Wanted

REFRESH_SECONDS = 10


class Supply(NamedTuple):
    """One engine release: where it is, and what it must show."""

    policy: Policy
    places: Places
    source: Source
    roots: RootChoice
    network: Network

    @classmethod
    def of(
        cls, settings: Settings, wanted: Wanted, progress: Progress, warn: Callable[[str], None]
    ) -> Supply:
        policy, network = config.policy(settings, wanted), config.network(settings, warn)
        places = config.places(settings, wanted.version)
        source = Source(network, wanted.version, places, progress)
        return cls(policy, places, source, config.root_choice(settings), network)


def obtain_cached(supply: Supply, cache: Cache, target: Target) -> Release:
    """As `obtain`, but with no request if the cache can supply an install for `target`."""
    if supply.policy.needs_signature:
        require_verifier(supply.policy)
    if not _locked_manifest(supply):
        for release in _cached_releases(supply, cache):
            # A version may be published again, and then the source's archives fit only the new
            # manifest. A digest names one manifest for good.
            if not supply.policy.needs_signature or _has_archive(supply, cache, release, target):
                return release
    return obtain(supply)


def obtain(supply: Supply, *, dry_run: bool = False) -> Release:
    policy, source, lock = supply.policy, supply.source, supply.policy.wanted.lock
    if policy.needs_signature:
        require_verifier(policy)
    evidence = _locked_manifest(supply) or Evidence(
        str(source.manifest_at), source.manifest(), lock.bundle if lock else None
    )
    if not policy.needs_signature:
        if supply.places.bundle and evidence.bundle is None:  # Kept, for an audit to check.
            require_about(bundle := source.bundle(), sha256(evidence.manifest))
            evidence = evidence._replace(bundle=bundle)
        return trust(evidence, policy, None)
    if evidence.bundle is None or supply.places.bundle:
        evidence = evidence._replace(bundle=source.bundle())
    may_refresh = source.is_queens and not policy.key_der and not supply.roots.named
    fresh = _fresh_root(supply, dry_run) if may_refresh else None
    try:
        return trust(evidence, policy, fresh or supply.roots.at_hand(policy))
    except WrongSigner as error:
        if not lock or evidence.bundle != lock.bundle:
            raise
        raise WrongSigner(
            error.code,
            f"the signature in the app's lock is not the expected signer's: {error.message}",
            "Check --key, --certificate-identity and --certificate-oidc-issuer. If you mean to "
            "change the signer, remove the lock and run `queen lock` again.",
        ) from None


def receive_archive(
    supply: Supply, cache: Cache, artifact: Artifact, file: IO[bytes]
) -> tuple[archive.VerifiedArchive, bool]:
    """Write the archive to `file`. Return it, and whether it had to be downloaded."""
    for cached in () if supply.places.archive else cache.archives(artifact):
        try:
            return archive.receive(artifact, file, _chunks(cached)), False
        except WrongArchive as error:
            verbose.say(f"skipping that copy: {error}")
    verified = supply.source.archive(artifact, partial(archive.receive, artifact, file))
    return verified, isinstance(supply.source.archive_places(artifact)[0], Url)


def _chunks(cached: IO[bytes]) -> Iterator[bytes]:
    """A copy that cannot be read ends early, and so has the wrong digest."""
    with suppress(OSError):
        yield from iter(partial(cached.read, CHUNK), b"")


def _locked_manifest(supply: Supply) -> Evidence | None:
    lock = supply.policy.wanted.lock
    if lock and lock.manifest and not supply.places.manifest:
        return Evidence("the manifest in the lock", lock.manifest, lock.bundle)
    return None


def _cached_releases(supply: Supply, cache: Cache) -> Iterator[Release]:
    """A local source is read each time: that costs nothing, and its files may have been changed."""
    policy, manifest_at = supply.policy, supply.source.manifest_at
    if not isinstance(manifest_at, Url) or supply.places.bundle:
        return
    for evidence in cache.evidence(str(manifest_at)):
        try:
            if policy.needs_signature:
                yield trust(evidence, policy, supply.roots.at_hand(policy))
            else:
                yield trust(evidence._replace(bundle=None), policy, None)
        except (Untrusted, SettingsError) as error:
            verbose.say(f"skipping {evidence.where}: {error}")


def _has_archive(supply: Supply, cache: Cache, release: Release, target: Target) -> bool:
    """Whether the archive that this manifest names can be had with no request."""
    with suppress(Untrusted, Unavailable):
        artifact = release.manifest.artifact(target)
        require_digest = partial(archive.require_digest, artifact, copy=None)
        if isinstance(supply.places.archive, LocalPath):
            supply.source.archive(artifact, require_digest)
            return True
        for cached in () if supply.places.archive else cache.archives(artifact):
            with suppress(WrongArchive):
                require_digest(_chunks(cached))
                return True
    verbose.say(f"skipping {release.evidence.where}: its archive is not on this host")
    return False


def _fresh_root(supply: Supply, dry_run: bool) -> TrustRoot | None:
    with loading_verifier():
        from queen_installer.trust_root.refresh import refresh

    seconds = min(REFRESH_SECONDS, supply.network.timeout or REFRESH_SECONDS)
    try:
        fresh = refresh(supply.roots, supply.network, seconds)
    except (QueenError, OSError) as error:
        supply.network.warn(
            f"using the trust root on this host, because it could not be refreshed: {error}"
        )
        return None
    if not dry_run:
        with suppress(QueenError, OSError):  # A host with no writable home still installs.
            fresh.keep(supply.roots)
    return fresh.root
