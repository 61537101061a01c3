"""Write the app's lock from a verified release, or check the proof that it carries."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from queen_app import version as versions
from queen_app.agreement import require_agreement_with_composer
from queen_app.ambiguity import require_one_env_file
from queen_app.app import App
from queen_app.settings import PIN, Settings
from queen_installer.audit.signer import with_signer
from queen_installer.disk.files import exists
from queen_installer.disk.output import write_file
from queen_installer.fetch.reader import Progress
from queen_installer.fetch.source import Source
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.supply import config
from queen_installer.supply.obtain import Supply, obtain
from queen_installer.trust.bundle import Signature
from queen_installer.trust.decision import Evidence, Release, trust
from queen_manifests import limits
from queen_manifests.errors import (
    AccessRefused,
    BadSignature,
    LockDamaged,
    Unavailable,
    Untrusted,
    WrongSigner,
)
from queen_manifests.lock import Lock, LockedTarget
from queen_manifests.manifest import Artifact
from queen_manifests.signer import Signer
from queen_manifests.targets import TARGETS, Target
from queen_manifests.wanted import Wanted

_ONLY_SOME = " If the source has only some targets, name each with `--target`."


class Checked(NamedTuple):
    lock: Lock
    signature: Signature | None  # verified just now
    pins: list[str]  # where each pin that held came from

    @property
    def signer(self) -> Signer | None:
        return self.signature.signer if self.signature else None

    @property
    def verdict(self) -> str:
        if self.signature:
            return f"It was signed by {self.signature}."
        return f"It matches the pin in {' and '.join(self.pins)}. No signature was verified."


def write_lock(
    settings: Settings,
    progress: Progress,
    warn: Callable[[str], None],
    targets: list[Target] | None = None,
) -> tuple[Checked, bool]:
    """Return the lock, and whether the file changed. The old lock is no source of trust here."""
    app = settings.app
    old = _old_lock(app)
    wanted = versions.wanted_as(app, _choice(settings, old), None, settings.pins())
    supply = Supply.of(settings, wanted, progress, warn)
    release = with_signer(obtain(supply), supply.policy, supply.roots, None)[0]
    if release.evidence.bundle is None and not settings.given(PIN):
        release = _with_sources_signature(release, supply)
    signer = release.signature.signer if release.signature else None
    claimed, bundle = signer, release.evidence.bundle if signer else None
    if old and old.version == wanted.version:
        _require_same_release(app, old, release)
        if old.bundle and _still_holds(old, release, supply):
            claimed, bundle = old.signer, old.bundle  # Signing again must not change the file.
    locked = {
        artifact.platform: _locked_target(supply.source, release, artifact)
        for artifact in supply.source.artifacts(release.manifest, targets or _kept(old, release))
    }
    lock = Lock(wanted.version, release.sha256, claimed, locked, release.evidence.manifest, bundle)
    if len(data := lock.encode()) > limits.LOCK:
        message = limits.too_large("the lock, with this manifest and bundle in it,", limits.LOCK)
        raise Untrusted("manifest.too_large", message, "Tell the release's publisher.")
    return Checked(lock, release.signature, list(wanted.digests)), write_file(app.lock, data)


def check_lock(settings: Settings) -> Checked:
    """The lock is the thing in question, so its digest and its signer's name prove nothing."""
    app, wanted = settings.app, versions.resolve(settings)
    lock = versions.require_lock(app, wanted)
    require_one_env_file(settings, config.TRUST)
    require_agreement_with_composer(settings, wanted)
    wanted.require_manifest(lock.manifest_sha256, "the locked manifest", "Correct one of them.")
    if lock.manifest is None or (lock.signer and lock.bundle is None):
        message = f"{app.lock} does not contain the signed manifest, so it cannot be verified"
        raise Untrusted("pin.lock_unproved", message, "Run `queen lock` and commit the lock.")
    pins = {pin.origin: pin.value for pin in settings.pins()}
    if not pins and lock.bundle is None:
        raise Untrusted(
            "pin.lock_unproved",
            f"{app.lock} has no signature, because a pin was trusted when it was written",
            "Run `queen lock` with no pin option, from a source that has the signature. Or give "
            "this check a pin that you trust, with --manifest-sha256.",
        )
    evidence = Evidence(f"the manifest in {app.lock}", lock.manifest, lock.bundle)
    policy = config.policy(settings, Wanted(wanted.version, app.lock, lock, pins)).for_audit()
    roots = config.root_choice(settings)
    release = trust(evidence, policy, roots.at_hand(policy) if policy.needs_signature else None)
    wanted.require_manifest(release.sha256, evidence.where, "Run `queen lock` to write it again.")
    signature = with_signer(release, policy, roots, lock.signer)[0].signature
    if signature and lock.signer != signature.signer:
        message = f"the lock names {lock.signer or 'no signer'}, but {signature.signer} signed it"
        raise WrongSigner("signature.signer", message, "Run `queen lock` to write it again.")
    return Checked(lock, signature, list(pins))


def _with_sources_signature(release: Release, supply: Supply) -> Release:
    """A pin in the app's files has decided, but `lock --check` will need a signature."""
    with suppress(BadSignature, AccessRefused):
        evidence = release.evidence._replace(bundle=supply.source.bundle())
        offered = release._replace(evidence=evidence)
        return with_signer(offered, supply.policy, supply.roots, None)[0]
    return release


def _choice(settings: Settings, old: Lock | None) -> versions.Choice:
    app = settings.app
    if given := versions.given_choice(settings):
        return given
    versions.require_current_vendor(app)
    if composers := versions.client_choice(app) or versions.composer_lock_choice(app):
        return composers
    if old:
        return old.version, app.lock
    if exists(app.lock):
        message = f"{app.lock} is damaged, and nothing else names the app's version"
        raise LockDamaged("pin.lock_damaged", message, "Name it with --supervisor-version.")
    return versions.no_version(app)


def _old_lock(app: App) -> Lock | None:
    try:
        return versions.read_lock(app)
    except LockDamaged:
        return None  # Writing it again is the cure. A newer format is not ours to replace.


def _kept(old: Lock | None, release: Release) -> list[Target]:
    """Return the old lock's targets. Dropping one silently would stop its hosts' next deploy."""
    targets = [target for target in TARGETS if old and target.name in old.targets]
    if gone := [target.name for target in targets if target not in release.manifest.targets()]:
        message = f"the lock has {', '.join(gone)}, but release {release.manifest.version} does not"
        raise Unavailable("unavailable.target", message, "Name each one to keep with `--target`.")
    return targets


def _require_same_release(app: App, old: Lock, release: Release) -> None:
    if old.manifest_sha256 != release.sha256:
        raise Untrusted(
            "pin.release_replaced",
            f"release {old.version} now has a manifest with SHA-256 {release.sha256}, "
            f"but {app.lock} recorded {old.manifest_sha256}",
            "A release should never change. If you know why it did, remove the lock first.",
        )


def _still_holds(old: Lock, release: Release, supply: Supply) -> bool:
    """Is the old lock's bundle a signature of this manifest, by the signer that it names?"""
    evidence = release.evidence._replace(bundle=old.bundle)
    unsigned = release._replace(evidence=evidence, signature=None)
    try:
        found = with_signer(unsigned, supply.policy, supply.roots, old.signer)[0].signature
    except Untrusted:
        return False
    return found is not None and found.signer == old.signer


def _locked_target(source: Source, release: Release, artifact: Artifact) -> LockedTarget:
    with tempfile.TemporaryFile() as file:
        verified = source.archive(artifact, partial(archive.receive, artifact, file), _ONLY_SOME)
        return LockedTarget(artifact.sha256, verified_binary(release, verified).sha256)
