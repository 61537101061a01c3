"""Where each file of one release is, and what it means when one is not there."""

from __future__ import annotations

from typing import NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

from queen_installer.fetch.location import Location, NotFound, Url, slash_hint
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Consumer, Limit, Progress, Reader, no_progress
from queen_manifests import limits
from queen_manifests.errors import BadSignature, SettingsError, Unavailable
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, QUEEN_BASE_URL, Artifact, Manifest
from queen_manifests.targets import TARGETS, Target
from queen_manifests.values import Version

T = TypeVar("T")

MANIFEST = Limit("manifest.too_large", limits.MANIFEST)
BUNDLE = Limit("signature.too_large", limits.BUNDLE)
ARCHIVE = Limit("archive.too_large", limits.ARCHIVE)
_MIRROR_HINT = "For a mirror made by `queen mirror DIR`, the base URL is DIR/v{version}."


class Places(NamedTuple):
    """What the user said about where a release is. Nothing at all means Queen's own."""

    base_url: Location | None = None
    manifest: Location | None = None
    bundle: Location | None = None
    archive: Location | None = None


class Source:
    def __init__(
        self, network: Network, version: Version, places: Places, progress: Progress = no_progress
    ) -> None:
        queens = Url.parse(QUEEN_BASE_URL.format(version=version))
        self._version = version
        self._places = places
        self._progress = progress
        self.manifest_at = places.manifest or (places.base_url or queens).child(MANIFEST_NAME)
        self._folder = places.base_url or self.manifest_at.parent()
        self.bundle_at = places.bundle or self._folder.child(BUNDLE_NAME)
        self.is_queens = _is_queens(self._folder)
        mirrors = [place for place in places if isinstance(place, Url) and not _is_queens(place)]
        self._reader = Reader(network, mirrors[0] if mirrors else None)

    def manifest(self) -> bytes:
        try:
            return self._reader.read(self.manifest_at, MANIFEST)
        except NotFound:
            raise Unavailable(
                "unavailable.release",
                f"engine release {self._version} is not there: {self.manifest_at} was not found",
                "Queen may publish a PHP client before its engine: wait, or keep the older client."
                if self.is_queens
                else slash_hint(self.manifest_at) + f"Check the version. {_MIRROR_HINT}",
            ) from None

    def bundle(self) -> bytes:
        try:
            return self._reader.read(self.bundle_at, BUNDLE)
        except NotFound:
            raise BadSignature(
                "signature.missing",
                f"the manifest has no signature: {self.bundle_at} was not found",
                "Put that signature file there, or name it with --bundle. A lock or "
                "--manifest-sha256 installs without one.",
            ) from None

    def artifacts(self, manifest: Manifest, targets: list[Target]) -> list[Artifact]:
        """Return the archives of `targets`, or with none named, of every target that we know."""
        artifacts = [
            manifest.artifact(target) for target in targets or manifest.targets() or TARGETS
        ]
        if self._places.archive and len(artifacts) > 1:
            message = f"--archive names one file, but {len(artifacts)} targets are needed"
            raise SettingsError("settings.invalid", message, "Name their folder with --base-url.")
        return artifacts

    def archive_places(self, artifact: Artifact) -> list[Location]:
        if self._places.archive:
            return [self._places.archive]
        places = [self._folder.child(artifact.filename)]
        # A base replaces the manifest's URL: an install from a mirror contacts nothing else.
        if not self._places.base_url and str(places[0]) != artifact.url:
            places.append(Url(urlsplit(artifact.url)))
        return places

    def archive(self, artifact: Artifact, consume: Consumer[T], if_missing: str = "") -> T:
        """Pass the archive to `consume`. `if_missing` is the caller's own advice for that case."""
        places = self.archive_places(artifact)
        for place in places:
            try:
                return self._reader.stream(place, ARCHIVE, consume, self._progress)
            except NotFound:
                continue
        raise Unavailable(
            "unavailable.asset",
            f"the {artifact.platform} archive was not found at {' or '.join(map(str, places))}",
            ("" if self.is_queens else slash_hint(places[0]))
            + f"Put the archive there, or name it with --archive.{if_missing}"
            + (f" {_MIRROR_HINT}" if self._places.base_url else ""),
        )


def _is_queens(place: Location) -> bool:
    """However it was spelt: with a final slash, or with `/` for `%2F`."""
    releases = Url.parse(QUEEN_BASE_URL.partition("download/")[0])
    if not isinstance(place, Url) or place.origin != releases.origin:
        return False
    return unquote(place.parts.path).lower().startswith(releases.parts.path)
