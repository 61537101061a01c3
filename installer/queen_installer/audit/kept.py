"""The files of an engine release that an offline proof reads."""

from __future__ import annotations

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from queen_app.given import Place as GivenBy
from queen_app.settings import Settings
from queen_host.files import open_regular, sha256
from queen_installer.fetch.location import LocalPath, Location
from queen_installer.supply import config
from queen_installer.trust.decision import Evidence
from queen_launcher.engine import Engine
from queen_manifests import limits
from queen_manifests.codes import Code
from queen_manifests.errors import Untrusted, WrongOwner
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, archive_name
from queen_manifests.receipt import REINSTALL
from queen_manifests.targets import Target
from queen_manifests.values import Version


class LocalCopy(NamedTuple):
    """The paths of a release's files on this host, by name. A URL is never fetched for a proof."""

    named: Mapping[str, str] = {}  # by an option, and so used in place of the kept file
    nearby: Mapping[str, str] = {}  # used where no file was kept

    @classmethod
    def of(cls, settings: Settings, version: Version, target: Target) -> LocalCopy:
        places = config.places(settings, version)
        folder = places.base_url or (places.manifest.parent() if places.manifest else None)
        named: dict[str, str] = {}
        nearby: dict[str, str] = {}
        for name, setting, place in (
            (MANIFEST_NAME, config.MANIFEST, places.manifest),
            (BUNDLE_NAME, config.BUNDLE, places.bundle),
            (archive_name(version, target.name), config.ARCHIVE, places.archive),
        ):
            found: Location | None = place or (folder.child(name) if folder else None)
            if isinstance(found, LocalPath):
                given = settings.given(setting)
                (named if given and given.source is GivenBy.OPTION else nearby)[name] = found.path
        return cls(named, nearby)


class Kept:
    def __init__(self, engine: Engine, local: LocalCopy) -> None:
        self._engine = engine
        self._local = local
        self._is_replaced = False
        if engine.receipt.is_queens and (file := self._open_kept(MANIFEST_NAME)):
            with file:
                # Queen's installer changes the binary and the receipt, and leaves our files be.
                found = sha256(file.read(limits.MANIFEST + 1))
                self._is_replaced = found != engine.receipt.manifest_sha256

    def evidence(self) -> Evidence:
        with self._require(MANIFEST_NAME, "manifest.missing") as file:
            manifest = file.read(limits.MANIFEST + 1)
        bundle = None
        if found := self._open(BUNDLE_NAME, "signature.missing"):
            with found:
                bundle = found.read(limits.BUNDLE + 1)
        return Evidence(f"the manifest of {self._engine.path}", manifest, bundle)

    def archive(self, name: str) -> io.BufferedReader:
        return self._require(name, "archive.missing")

    def _require(self, name: str, code: Code) -> io.BufferedReader:
        if file := self._open(name, code):
            return file
        path = self._engine.path
        hint = f"{REINSTALL} Or name a local copy of its release with --base-url."
        if self._is_replaced:
            message = f"Queen's own installer has replaced {path} with another build"
            raise Untrusted("receipt.foreign", message, hint)
        if self._engine.receipt.is_queens:
            raise NoEvidence(
                code, f"Queen's own installer installed {path}, and does not keep {name}", hint
            )
        raise Untrusted(code, f"{self._engine.folder.path} has no {name}", hint)

    def _open(self, name: str, code: Code) -> io.BufferedReader | None:
        if path := self._local.named.get(name):
            try:
                return open_regular(path)
            except FileNotFoundError:
                raise Untrusted(code, f"{path} is not there", "Correct that option.") from None
        if not self._is_replaced and (file := self._open_kept(name)):
            return file
        with suppress(FileNotFoundError, NotADirectoryError, KeyError):
            return open_regular(self._local.nearby[name])
        return None

    def _open_kept(self, name: str) -> io.BufferedReader | None:
        # Queen's --owner hands over the folder and its own two files, and leaves ours to root.
        with suppress(FileNotFoundError, WrongOwner):
            return self._engine.folder.open(name)
        return None


class NoEvidence(Untrusted):
    """The installer that was used keeps nothing to prove an engine by."""
