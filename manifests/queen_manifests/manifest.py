"""`queen-supervisor-manifest.json`, and the names that Queen gives to a release's parts."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from queen_manifests import documents, limits
from queen_manifests.documents import field, text
from queen_manifests.errors import Unavailable, Untrusted, quoted
from queen_manifests.targets import BY_NAME, TARGETS, Target
from queen_manifests.values import Commit, Sha256, Version

MANIFEST_NAME = "queen-supervisor-manifest.json"
BUNDLE_NAME = "queen-supervisor-manifest.sigstore.json"

QUEEN_BASE_URL = "https://github.com/queen-mq/queen/releases/download/supervisor%2Fv{version}"
QUEEN_IDENTITY = (
    "https://github.com/queen-mq/queen/.github/workflows/release-supervisor.yml"
    "@refs/tags/supervisor/v{version}"
)
QUEEN_ISSUER = "https://token.actions.githubusercontent.com"


def archive_name(version: Version, platform: str) -> str:
    return f"queen-supervisor-{version}-{platform}.tar.gz"


def checksum_file(name: str, sha256: Sha256) -> tuple[str, bytes]:
    """Return the name and content of a file's `.sha256`. It is unsigned, so we never read one."""
    return f"{name}.sha256", f"{sha256}  {name}\n".encode()


class Artifact(NamedTuple):
    os: str
    arch: str
    target: str
    filename: str
    url: str
    sha256: Sha256

    @property
    def platform(self) -> str:
        return f"{self.os}-{self.arch}"


class Manifest(NamedTuple):
    version: Version
    source_commit: Commit
    artifacts: tuple[Artifact, ...]

    @classmethod
    def parse(cls, data: bytes, where: str) -> Manifest:
        try:
            document = documents.load(data, limits.MANIFEST)
            documents.require_schema_1(document)
            version = text(document, "version", Version)
            _require(document, "name", "queen-supervisor")
            _require(document, "release_tag", f"supervisor/v{version}")
            artifacts = tuple(_artifact(a, version) for a in field(document, "artifacts", list))
            if not artifacts:
                raise ValueError('"artifacts" is empty')
            if len({artifact.platform for artifact in artifacts}) < len(artifacts):
                raise ValueError('"artifacts" lists a platform twice')
            return cls(version, text(document, "source_commit", Commit), artifacts)
        except ValueError as error:
            raise Untrusted(
                "manifest.malformed",
                f"{where} is not a release manifest: {error}",
                f"Check that this is the release's {MANIFEST_NAME}.",
            ) from None

    def targets(self) -> list[Target]:
        """Return the targets that we know and that this release has."""
        platforms = {artifact.platform for artifact in self.artifacts}
        return [target for target in TARGETS if target.name in platforms]

    def artifact(self, target: Target) -> Artifact:
        for artifact in self.artifacts:
            if artifact.platform == target.name:
                return artifact
        offered = ", ".join(artifact.platform for artifact in self.artifacts)
        raise Unavailable(
            "unavailable.target",
            f"release {self.version} has no {target.name} engine, only {offered}",
            "Use a release that has this target.",
        )

    def encode(self) -> bytes:
        return documents.dump(
            {
                "schema_version": 1,
                "name": "queen-supervisor",
                "version": self.version,
                "release_tag": f"supervisor/v{self.version}",
                "source_commit": self.source_commit,
                "artifacts": [artifact._asdict() for artifact in self.artifacts],
            }
        )


def public_url(url: str) -> str:
    """Return `url` if a manifest may hold it. The error never repeats it: it may be a secret."""
    try:
        parts = urlsplit(url)
        sound = url.startswith("https://") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in parts.netloc or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("it is not an HTTPS URL without credentials")
    return url


def _artifact(value: object, version: Version) -> Artifact:
    entry = documents.as_object(value, "an artifact")
    artifact = Artifact(
        text(entry, "os", _word),
        text(entry, "arch", _word),
        text(entry, "target", _word),
        text(entry, "filename", _word),
        text(entry, "url", public_url),
        text(entry, "sha256", Sha256),
    )
    _require(entry, "filename", archive_name(version, artifact.platform))
    if artifact.platform in BY_NAME:
        _require(entry, "target", BY_NAME[artifact.platform].triple)
    return artifact


def _word(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,128}", value):
        raise ValueError(f"{quoted(value)} is not 1 to 128 of A-Za-z0-9._-")
    return value


def _require(document: documents.Document, key: str, expected: str) -> None:
    if (found := field(document, key, str)) != expected:
        raise ValueError(f'"{key}" is {quoted(found)}, not {quoted(expected)}')
