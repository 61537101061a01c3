"""Prove the whole chain again, offline and without writing. The receipt proves nothing."""

from __future__ import annotations

import io
import os
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from queen_app.settings import Settings
from queen_host.files import open_regular
from queen_host.ownership import Owners
from queen_installer import config
from queen_installer.fetch.location import LocalPath, Location
from queen_installer.fetch.network import Network
from queen_installer.fetch.source import Source
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.trust.decision import Evidence, Release, trust
from queen_installer.trust.policy import Policy
from queen_installer.trust_root import is_signer_of
from queen_launcher.engine import Engine, open_engine
from queen_manifests import limits
from queen_manifests.codes import Code
from queen_manifests.errors import Untrusted
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, Artifact
from queen_manifests.targets import Target
from queen_manifests.values import Sha256

_FORCE = "Run `queen supervisor-install --force`, and find out what changed it."
_MISSING: dict[str, Code] = {
    "manifest": "manifest.missing",
    "bundle": "signature.missing",
    "archive": "archive.missing",
}


class Proof(NamedTuple):
    release: Release
    artifact: Artifact
    binary: str
    binary_sha256: Sha256
    owner_uid: int


def verify(settings: Settings, policy: Policy, target: Target) -> Proof:
    path, version = settings.install_path(), policy.wanted.version
    source = Source(Network({}), version, config.places(settings, version))
    with open_engine(path, auditing_owners(settings), policy.wanted, target) as engine:
        receipt = engine.receipt
        evidence = partial(_evidence, settings, engine)

        roots, bundle, root = config.root_choice(settings), None, None
        with evidence("manifest", MANIFEST_NAME, source.manifest_at) as file:
            manifest = file.read(limits.MANIFEST + 1)
        # A digest may be enough, but if the signature is at hand an auditor wants its log entry.
        if policy.needs_signature or is_signer_of(policy, roots, receipt):
            policy, root = policy._replace(is_named=True), roots.at_hand(policy)
            with evidence("bundle", BUNDLE_NAME, source.bundle_at) as file:
                bundle = file.read(limits.BUNDLE + 1)
        release = trust(Evidence("the manifest", manifest, bundle), policy, root)

        artifact = release.manifest.artifact(target)
        place = source.archive_places(artifact)[0]
        with evidence("archive", artifact.filename, place) as file:
            released = verified_binary(release, archive.verified_in_place(artifact, file)).sha256
        if released != receipt.binary_sha256:  # open_engine held the binary to this digest.
            raise Untrusted(
                "binary.not_released",
                f"{engine.path} has SHA-256 {receipt.binary_sha256}, but the release's binary has "
                f"{released}: binary and receipt were both rewritten",
                _FORCE,
            )
        claimed = receipt.manifest_sha256, receipt.source_commit, receipt.archive_sha256
        if claimed != (release.sha256, release.manifest.source_commit, artifact.sha256):
            message = f"the receipt in {engine.folder.path} disagrees with the trusted manifest"
            raise Untrusted("receipt.mismatch", message, _FORCE)
        return Proof(release, artifact, engine.path, released, os.fstat(engine.folder.fd).st_uid)


def auditing_owners(settings: Settings) -> Owners:
    """A command that runs nothing from a tree may look at one that any single user owns."""
    owners = settings.trusted_owners(os.geteuid())
    with suppress(OSError):
        return owners | {os.lstat(settings.install_path()).st_uid}
    return owners


def _evidence(
    settings: Settings, engine: Engine, kind: str, name: str, source: Location
) -> io.BufferedReader:
    """Take a local file named by its option, else the kept copy, else one from a local source."""
    is_named = bool(settings.options.get(kind)) and isinstance(source, LocalPath)
    if not is_named:
        with suppress(FileNotFoundError):
            return engine.folder.open(name)
    if isinstance(source, LocalPath):
        with suppress(FileNotFoundError):
            return open_regular(source.path)
    raise Untrusted(
        _MISSING[kind],
        f"{source} is not there" if is_named else f"{engine.folder.path} has no {name}",
        "Verify by the lock, pin or signer that it was installed by, or name a local copy of the "
        "release with --base-url.",
    )
