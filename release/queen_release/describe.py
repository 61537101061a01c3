"""The manifest of a folder of archives."""

import os
import re
import tarfile
from typing import IO

from queen_host.files import open_regular, sha256, sha256_of_file
from queen_installer.disk.output import OutputFolder
from queen_installer.payload import archive
from queen_manifests.errors import SettingsError, Unavailable, Untrusted
from queen_manifests.manifest import MANIFEST_NAME, Artifact, Manifest, archive_name, checksum_file
from queen_manifests.targets import TARGETS, Target
from queen_manifests.values import Commit, Sha256, Version
from queen_release.pack import MEMBERS, QUEENS_LIMIT


def write_manifest(
    dist: str, version: Version | None, commit: Commit, base_url: str, targets: list[Target]
) -> Sha256:
    """With no `targets`, all four must be there."""
    version = version or _only_version(dist)
    wanted = [target for target in TARGETS if target in (targets or TARGETS)]
    present = os.listdir(dist)
    if missing := [t.name for t in wanted if archive_name(version, t.name) not in present]:
        raise Unavailable(
            "unavailable.target",
            f"{dist} has no archive of {version} for {', '.join(missing)}",
            "Pack them, or name each target of this release with --target.",
        )
    base = base_url.replace("{version}", version).rstrip("/")
    artifacts = tuple(_artifact(dist, version, target, base) for target in wanted)
    data = Manifest(version, commit, artifacts).encode()
    with OutputFolder.create(dist) as folder:
        folder.write(MANIFEST_NAME, data)
        folder.write(*checksum_file(MANIFEST_NAME, sha256(data)))
    return sha256(data)


def _artifact(dist: str, version: Version, target: Target, base: str) -> Artifact:
    """Make the installer's checks now, before anyone signs for this archive."""
    name = archive_name(version, target.name)
    with open_regular(os.path.join(dist, name)) as file:
        digest = sha256_of_file(file)
        artifact = Artifact(target.os, target.arch, target.triple, name, f"{base}/{name}", digest)
        archive.unpack(archive.verified_in_place(artifact, file), None)
        _require_queens_format(name, file)
    return artifact


def _require_queens_format(name: str, file: IO[bytes]) -> None:
    """Our installer is more lenient than Queen's, and a release should work with both."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:gz") as tar:
        if tar.getnames() != MEMBERS or size > QUEENS_LIMIT or not all(m.size for m in tar):
            message = f"{name} is not exactly {', '.join(MEMBERS)}, none empty, in at most 64 MiB"
            raise Untrusted("archive.format", message, "Make it with `queen-release pack`.")


def _only_version(dist: str) -> Version:
    pattern = re.compile(r"queen-supervisor-([0-9.]+)-.+\.tar\.gz")
    found = sorted({match[1] for match in map(pattern.fullmatch, os.listdir(dist)) if match})
    try:
        (version,) = found
        return Version(version)
    except ValueError:
        raise SettingsError(
            "settings.invalid",
            f"{dist} must hold the archives of one version, but has: {', '.join(found) or 'none'}",
            "Run `queen-release pack` first, or choose one with --version.",
        ) from None
