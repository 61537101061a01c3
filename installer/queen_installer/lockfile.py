"""Write the app's lock from a verified release, or check that it is current."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from functools import partial

from queen_app import version as app
from queen_app.settings import (
    Settings,
)
from queen_installer import config
from queen_installer.disk.files import exists
from queen_installer.disk.output import write_file
from queen_installer.fetch.reader import Progress
from queen_installer.fetch.source import Source
from queen_installer.obtain import Supply, obtain
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.trust.decision import Release
from queen_manifests.errors import BadSignature, LockDamaged, UnknownClient, Untrusted
from queen_manifests.lock import Lock, LockedTarget
from queen_manifests.manifest import Artifact


def write_lock(
    settings: Settings, progress: Progress, warn: Callable[[str], None]
) -> tuple[Lock, bool]:
    """Return the lock, and whether the file changed. The old lock is no source of trust here."""
    settings.app.require()
    path = settings.app.lock
    old = _old_lock(settings)
    choice = (
        app.given_choice(settings)
        or app.composer_choice(settings)
        or ((old.version, path) if old else app.OWN_CHOICE)
    )
    if choice is app.OWN_CHOICE and exists(path):
        message = f"{path} is damaged, and nothing else names the app's version"
        raise LockDamaged("pin.lock_damaged", message, "Name it with --supervisor-version.")
    version = choice[0]
    supply = Supply.of(settings, app.wanted_as(settings, choice, None), progress, warn)
    source, release = supply.source, obtain(supply)
    signer = release.signature.signer if release.signature else None
    if old and old.version == version:
        if old.manifest_sha256 != release.sha256:
            raise Untrusted(
                "pin.release_replaced",
                f"release {version} now has a manifest with SHA-256 {release.sha256}, "
                f"but {path} recorded {old.manifest_sha256}",
                "A release should never change. If you know why it did, remove the lock first.",
            )
        signer = signer or old.signer
    targets = {
        artifact.platform: _locked_target(source, release, artifact)
        for artifact in source.artifacts(release.manifest, [])
    }
    lock = Lock(version, release.sha256, signer, targets)
    return lock, write_file(path, lock.encode())


def check_lock(settings: Settings) -> Lock:
    """Stricter than an install: `composer.lock` counts too, as CI's vendor folder may be stale."""
    wanted = app.resolve(settings)
    lock = app.require_lock(settings, wanted)
    wanted.require_manifest(lock.manifest_sha256, "the locked manifest", "Correct one of them.")
    try:
        app.require_agreement(lock, app.composer_lock_choice(settings), settings)
    except UnknownClient:
        if not (app.given_choice(settings) or app.client_choice(settings)):
            raise
    policy = config.policy(settings, wanted)
    if policy.needs_signature:  # A signer was named, and the lock does not vouch for it.
        message = f"the lock's signer is {lock.signer or 'not recorded'}, not {policy.signer}"
        raise BadSignature("signature.signer", message, "Run `queen lock` with that signer.")
    return lock


def _old_lock(settings: Settings) -> Lock | None:
    try:
        return app.read_lock(settings)
    except LockDamaged:
        return None  # Writing it again is the cure. A newer format is not ours to replace.


def _locked_target(source: Source, release: Release, artifact: Artifact) -> LockedTarget:
    with tempfile.TemporaryFile() as file:
        verified = source.archive(artifact, partial(archive.receive, artifact, file))
        return LockedTarget(artifact.sha256, verified_binary(release, verified).sha256)
