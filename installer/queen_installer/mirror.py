"""Copy verified releases to `DIR/v<version>/`, or check such a copy."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from queen_app import version as app
from queen_app.settings import (
    PIN,
    Settings,
)
from queen_host.files import open_regular
from queen_installer import config
from queen_installer.audit.apps import is_app
from queen_installer.disk import files
from queen_installer.disk.layout import versions_among
from queen_installer.disk.output import OutputFolder
from queen_installer.fetch.location import LocalPath
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Progress, no_progress
from queen_installer.fetch.source import Places, Source
from queen_installer.obtain import Supply, obtain
from queen_installer.payload import archive
from queen_installer.payload.binary import verified_binary
from queen_installer.trust.bundle import require_about
from queen_installer.trust.decision import Evidence, Release, check_signature
from queen_installer.trust.policy import Policy
from queen_manifests import limits
from queen_manifests.codes import Code
from queen_manifests.errors import (
    AccessRefused,
    BadSignature,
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
        wanted = app.resolve(self._settings)
        apps = wanted.version, wanted.origin
        names = os.listdir(self._path) if os.path.isdir(self._path) else []
        held = versions_among([name[1:] for name in names if name.startswith("v")])
        if held and not is_app(self._settings, wanted):
            return [(version, "its folder's name") for version in held]
        if self._settings.given(PIN):
            return [apps]  # A pin can be right for only one of them.
        return [apps, *((version, "its folder's name") for version in held if version != apps[0])]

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
            if MANIFEST_NAME in before and copy.manifest() != release.data:
                raise _conflict(folder, MANIFEST_NAME)
            for artifact in artifacts:
                _add_archive(folder, source, release, artifact)
            if BUNDLE_NAME not in before:
                self._add_bundle(folder, source, release)
            else:
                try:
                    self._check_bundle(policy, release, copy.bundle())
                except QueenError:
                    raise _conflict(folder, BUNDLE_NAME) from None
            # Last, so that whoever can see a manifest can fetch what it names.
            _add(folder, *checksum_file(MANIFEST_NAME, release.sha256))
            _add(folder, MANIFEST_NAME, release.data)
            added = sorted(set(os.listdir(folder.fd)) - before)
        return self._describe(release, policy, artifacts, added)

    def check(self, choice: app.Choice) -> Copy:
        supply = Supply.of(self._settings, self._wanted(choice), no_progress, self._warn)
        policy, copy = supply.policy, self._copy_of(choice[0])
        release = obtain(supply._replace(source=copy))
        with suppress(FileNotFoundError), open_regular(str(copy.bundle_at)) as file:
            self._check_bundle(policy, release, file.read(limits.BUNDLE + 1))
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
        return self._describe(release, policy, artifacts, [])

    def _wanted(self, choice: app.Choice) -> Wanted:
        """The app's lock and the pin in its `.env` speak only of the app's own version."""
        settings = self._settings
        lock = app.read_lock(settings)
        wanted = app.wanted_as(
            settings, choice, lock if lock and lock.version == choice[0] else None
        )
        pin = settings.get(PIN)
        if pin and not settings.given(PIN) and choice[0] != self.apps_choice()[0]:
            del wanted.digests[pin.origin]
        return wanted

    def _add_bundle(self, folder: OutputFolder, source: Source, release: Release) -> None:
        if release.signature:
            _add(folder, BUNDLE_NAME, release.signature.bundle)
            return
        # A digest decided, so we did not need it. Those who install without one will.
        try:
            bundle = source.bundle()
            require_about(bundle, release.sha256)
        except (BadSignature, AccessRefused) as error:
            self._warn(f"{folder.path} gets no bundle, so it needs a lock or a pin: {error}")
        else:
            _add(folder, BUNDLE_NAME, bundle)

    def _check_bundle(self, policy: Policy, release: Release, bundle: bytes) -> None:
        if release.signature is None:
            require_about(bundle, release.sha256)
        elif bundle != release.signature.bundle:
            root = config.root_choice(self._settings).at_hand(policy)
            check_signature(Evidence(MANIFEST_NAME, release.data, bundle), policy, root)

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
