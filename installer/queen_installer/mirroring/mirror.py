"""A mirror's folder, `DIR/v<version>/`, and what the app's settings ask of each release in it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from queen_app import version as app
from queen_app.settings import PIN, Settings
from queen_installer.disk.layout import versions_among
from queen_installer.fetch.location import LocalPath
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Progress, no_progress
from queen_installer.fetch.source import Places, Source
from queen_installer.supply.obtain import Supply
from queen_installer.trust.decision import Release
from queen_installer.trust.policy import Policy
from queen_manifests.errors import NoVersion
from queen_manifests.manifest import BUNDLE_NAME, Artifact
from queen_manifests.targets import Target
from queen_manifests.values import Sha256, Version


class Copy(NamedTuple):
    """One release in a mirror, as the command reports it."""

    version: Version
    path: str
    manifest_sha256: Sha256
    trusted_by: str
    trust_root: str | None  # unless it is Sigstore's own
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
        self.targets = targets
        self._warn = warn

    def folder(self, version: Version) -> str:
        return os.path.join(self._path, f"v{version}")

    def as_source(self, version: Version) -> Source:
        """Read it as an install would."""
        return Source(Network({}), version, Places(LocalPath(self.folder(version))))

    def apps_choice(self) -> app.Choice:
        wanted = app.resolve(self._settings)
        return wanted.version, wanted.origin

    def choices_to_check(self) -> list[app.Choice]:
        """Return every release in the mirror, and the one that the app needs from it."""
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

    def supply(self, choice: app.Choice, progress: Progress = no_progress) -> Supply:
        """The app's lock and the pins in its files apply only to the app's own version."""
        settings = self._settings
        lock, pins = app.read_lock(settings.app), settings.pins()
        if pins and not settings.given(PIN) and choice[0] != self.apps_choice()[0]:
            pins = []
        wanted = app.wanted_as(
            settings.app, choice, lock if lock and lock.version == choice[0] else None, pins
        )
        return Supply.of(settings, wanted, progress, self._warn)

    def describe(
        self, release: Release, policy: Policy, artifacts: list[Artifact], added: list[str]
    ) -> Copy:
        version = release.manifest.version
        path = self.folder(version)
        return Copy(
            version=version,
            path=path,
            manifest_sha256=release.sha256,
            trusted_by=policy.trusted_by,
            trust_root=release.trust_root,
            targets=[artifact.platform for artifact in artifacts],
            has_bundle=os.path.exists(os.path.join(path, BUNDLE_NAME)),
            added=added,
        )
