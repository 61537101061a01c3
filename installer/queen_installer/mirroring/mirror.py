"""Copy verified releases to `DIR/v<version>/`, or check such a copy."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from queen_app import version as app
from queen_app.settings import (
    PIN,
    Settings,
)
from queen_host.files import open_regular
from queen_installer.audit.signer import with_signer
from queen_installer.disk import files
from queen_installer.disk.layout import versions_among
from queen_installer.disk.output import OutputFolder
from queen_installer.fetch.location import LocalPath
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Progress, no_progress
from queen_installer.fetch.source import Places, Source
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.supply.obtain import Supply, obtain
from queen_installer.trust.bundle import require_about
from queen_installer.trust.decision import Evidence, Release, trust
from queen_installer.trust.policy import Policy
from queen_manifests.codes import Code
from queen_manifests.errors import (
    AccessRefused,
    BadSignature,
    NoVersion,
    QueenError,
    Unavailable,
    Untrusted,
    WrongArchive,
)
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, Artifact, checksum_file
from queen_manifests.targets import Target
from queen_manifests.values import Sha256, Version
from queen_manifests.wanted import Wanted


class Copy(NamedTuple):
    version: Version
    path: str
    manifest_sha256: Sha256
    trusted_by: str
    targets: list[str]
    has_bundle: bool
    added: list[str]
    signer_not_proved: str | None = None


class Mirror:
    def __init__(
        self, settings: Settings, path: str, targets: list[Target], warn: Callable[[str], None]
    ) -> None:
        settings.app.require()
        self._settings = settings
        self._path = os.path.abspath(path)
        self._targets = targets
        self._warn = warn

    def apps_choice(self) -> app.Choice:
        wanted = app.resolve(self._settings)
        return wanted.version, wanted.origin

    def choices_to_check(self) -> list[app.Choice]:
        """Return every release in the copy, and the one that the app needs from it."""
        names = os.listdir(self._path) if os.path.isdir(self._path) else []
        held = versions_among([name[1:] for name in names if name.startswith("v")])
        choices = dict.fromkeys(held, "its folder's name")
        try:
            apps = self.apps_choice()
        except NoVersion:
            if not held:
                raise
            return list(choices.items())
        if self._settings.given(PIN):
            return [apps]  # A pin can be right for only one of them.
        return [apps, *(choice for choice in choices.items() if choice[0] != apps[0])]

    def add(self, choice: app.Choice, progress: Progress) -> Copy:
        version, settings = choice[0], self._settings
        supply = Supply.of(settings, self._wanted(choice), progress, self._warn)
        policy, source, copy = supply.policy, supply.source, self._copy_of(version)
        release = obtain(supply)
        artifacts = source.artifacts(release.manifest, self._targets)
        with OutputFolder.create(self._folder(version), follow=False) as folder:
            before = set(os.listdir(folder.fd))
            for name in before:
                if name.startswith(".queen-supervisor-") and name.endswith(".partial"):
                    files.discard(folder.fd, name)
            if MANIFEST_NAME in before and copy.manifest() != release.evidence.manifest:
                raise _conflict(folder, MANIFEST_NAME)
            for artifact in artifacts:
                _add_archive(folder, source, release, artifact)
            if BUNDLE_NAME not in before:
                self._add_bundle(folder, source, release)
            else:
                try:
                    if _check_bundle(supply, release, copy.bundle()) and release.signature:
                        raise _conflict(folder, BUNDLE_NAME)
                except QueenError:
                    raise _conflict(folder, BUNDLE_NAME) from None
            # Last, so that whoever can see a manifest can fetch what it names.
            _add(folder, *checksum_file(MANIFEST_NAME, release.sha256))
            _add(folder, MANIFEST_NAME, release.evidence.manifest)
            added = sorted(set(os.listdir(folder.fd)) - before)
        return self._describe(release, policy, artifacts, added)

    def check(self, choice: app.Choice) -> Copy:
        supply = Supply.of(self._settings, self._wanted(choice), no_progress, self._warn)
        policy, copy = supply.policy.for_audit(), self._copy_of(choice[0])
        evidence = Evidence(str(copy.manifest_at), copy.manifest())
        if policy.needs_signature or os.path.lexists(str(copy.bundle_at)):
            evidence = evidence._replace(bundle=copy.bundle())
        root = supply.roots.at_hand(policy) if policy.needs_signature else None
        release = trust(evidence, policy, root)
        not_proved = None if release.signature else _check_bundle(supply, release, evidence.bundle)
        artifacts = copy.artifacts(release.manifest, self._targets)
        for artifact in artifacts:
            path = os.path.join(self._folder(choice[0]), artifact.filename)
            if not os.path.lexists(path):
                raise Unavailable(
                    "unavailable.asset",
                    f"{path} is missing",
                    "Copy it again. If the copy has only some targets, name them with --target.",
                )
            _check_archive(path, release, artifact)
        return self._describe(release, policy, artifacts, [])._replace(signer_not_proved=not_proved)

    def _wanted(self, choice: app.Choice) -> Wanted:
        """The app's lock and the pins in its files speak only of the app's own version."""
        settings = self._settings
        lock, pins = app.read_lock(settings.app), settings.pins()
        if pins and not settings.given(PIN) and choice[0] != self.apps_choice()[0]:
            pins = []
        return app.wanted_as(
            settings.app, choice, lock if lock and lock.version == choice[0] else None, pins
        )

    def _add_bundle(self, folder: OutputFolder, source: Source, release: Release) -> None:
        # If a digest decided, we did not need it. Those who install without one will.
        try:
            bundle = release.evidence.bundle or source.bundle()
            require_about(bundle, release.sha256)
        except (BadSignature, AccessRefused) as error:
            self._warn(f"{folder.path} gets no bundle, so it needs a lock or a pin: {error}")
        else:
            _add(folder, BUNDLE_NAME, bundle)

    def _folder(self, version: Version) -> str:
        return os.path.join(self._path, f"v{version}")

    def _copy_of(self, version: Version) -> Source:
        return Source(Network({}), version, Places(LocalPath(self._folder(version))))

    def _describe(
        self, release: Release, policy: Policy, artifacts: list[Artifact], added: list[str]
    ) -> Copy:
        version = release.manifest.version
        path = self._folder(version)
        platforms = [artifact.platform for artifact in artifacts]
        has_bundle = os.path.exists(os.path.join(path, BUNDLE_NAME))
        return Copy(version, path, release.sha256, policy.trusted_by, platforms, has_bundle, added)


def _check_bundle(supply: Supply, release: Release, bundle: bytes | None) -> str | None:
    """Hold the copy's own bundle to the signer. Return why that cannot be done here, if so."""
    if release.signature and bundle == release.signature.bundle:
        return None
    if bundle is not None:
        require_about(bundle, release.sha256)
    theirs = release._replace(evidence=release.evidence._replace(bundle=bundle), signature=None)
    claimed = release.lock.signer if release.lock else None
    return with_signer(theirs, supply.policy, supply.roots, claimed)[1]


def _add_archive(
    folder: OutputFolder, source: Source, release: Release, artifact: Artifact
) -> None:
    if folder.has(artifact.filename):
        try:
            _check_archive(os.path.join(folder.path, artifact.filename), release, artifact)
        except WrongArchive:
            raise _conflict(folder, artifact.filename) from None
    else:
        with folder.replacing(artifact.filename) as file:
            verified = source.archive(artifact, partial(archive.receive, artifact, file))
            verified_binary(release, verified)
    _add(folder, *checksum_file(artifact.filename, artifact.sha256))


def _check_archive(path: str, release: Release, artifact: Artifact) -> None:
    with open_regular(path) as file:
        verified = archive.verified_in_place(artifact, file)
        verified_binary(release, verified)


def _add(folder: OutputFolder, name: str, data: bytes) -> None:
    if not folder.has(name):
        folder.write(name, data)
    elif not folder.holds(name, data):
        raise _conflict(folder, name)


def _conflict(folder: OutputFolder, name: str) -> QueenError:
    codes: dict[str, Code] = {MANIFEST_NAME: "manifest.conflict", BUNDLE_NAME: "signature.conflict"}
    return Untrusted(
        codes.get(name, "archive.conflict"),
        f"{folder.path}/{name} is already there, and is not the verified release's",
        "A mirror is only ever added to. Find out why it differs, remove it, and run this again.",
    )
