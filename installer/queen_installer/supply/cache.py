"""Files from earlier downloads. The cache is a source like any other: nothing in it is trusted."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from queen_host.files import open_regular, sha256
from queen_installer.disk.files import discard
from queen_installer.disk.output import OutputFolder
from queen_installer.system import verbose
from queen_installer.trust.decision import Evidence, Release
from queen_manifests import limits
from queen_manifests.errors import QueenError
from queen_manifests.manifest import BUNDLE_NAME, MANIFEST_NAME, Artifact

MAX_BYTES = 512 * limits.MIB
MAX_FILES = 48
_OURS = re.compile(r"(\.)?[0-9a-f]{64}\.(tar\.gz|manifest|bundle)(?(1)\.partial)")


class Cache(NamedTuple):
    folder: str | None = None
    # Installations of the same version and target, whose kept files serve as well.
    installations: tuple[str, ...] = ()
    is_named: bool = False  # by the user, who should then hear if it is of no use

    def evidence(self, source: str) -> Iterator[Evidence]:
        """Yield what may be the manifest that is at `source`, with its bundle."""
        pairs = [
            (f"{each}/{MANIFEST_NAME}", f"{each}/{BUNDLE_NAME}") for each in self.installations
        ]
        if self.folder:
            stem = f"{self.folder}/{sha256(source.encode())}"
            pairs.insert(0, (f"{stem}.manifest", f"{stem}.bundle"))
        for manifest, bundle in pairs:
            if data := _read(manifest, limits.MANIFEST):
                yield Evidence(manifest, data, _read(bundle, limits.BUNDLE))

    def archives(self, artifact: Artifact) -> Iterator[IO[bytes]]:
        paths = [f"{each}/{artifact.filename}" for each in self.installations]
        if self.folder:
            paths.insert(0, f"{self.folder}/{artifact.sha256}.tar.gz")
        for path in paths:
            if file := _open(path, limits.ARCHIVE):
                verbose.say(f"reading {path}")
                try:
                    yield file
                finally:
                    with suppress(OSError):  # The caller may have left, and then none can catch it.
                        file.close()

    def keep(
        self, source: str, release: Release, artifact: Artifact, archive: IO[bytes] | None
    ) -> str | None:
        """A cache that cannot be written is only slower. Return a note if the user named it."""
        if self.folder is None:
            return None
        stem, name = sha256(source.encode()), f"{artifact.sha256}.tar.gz"
        try:
            with OutputFolder.create(self.folder) as folder:
                if archive:
                    with folder.replacing(name) as file:
                        shutil.copyfileobj(archive, file)
                if release.evidence.bundle:
                    folder.write(f"{stem}.bundle", release.evidence.bundle)
                folder.write(f"{stem}.manifest", release.evidence.manifest)
                _trim(folder)
        except QueenError as error:
            verbose.say(note := f"the download was not cached: {error}")
            return note if self.is_named else None
        return None


NO_CACHE = Cache()


def _trim(folder: OutputFolder) -> None:
    """Remove what a killed run left, and the oldest downloads. Other names are not ours."""
    names = filter(_OURS.fullmatch, os.listdir(folder.fd))
    found = {name: os.lstat(name, dir_fd=folder.fd) for name in names}
    sizes: list[int] = []
    for name in sorted(found, key=lambda name: -found[name].st_mtime_ns):
        fits = len(sizes) < MAX_FILES and sum(sizes) + found[name].st_size <= MAX_BYTES
        if fits and not name.endswith(".partial"):
            sizes.append(found[name].st_size)
        else:
            discard(folder.fd, name)


def _open(path: str, limit: int) -> IO[bytes] | None:
    with suppress(OSError):
        file = open_regular(path, os.O_NOFOLLOW)
        if os.fstat(file.fileno()).st_size <= limit:
            return file
        file.close()
    return None


def _read(path: str, limit: int) -> bytes | None:
    if file := _open(path, limit):
        with suppress(OSError), file:
            return file.read(limit)
    return None
