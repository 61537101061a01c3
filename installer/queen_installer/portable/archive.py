"""Pack the installed packages into one executable zip, the same bytes for the same versions.

It holds source and no bytecode, so what a reviewer unzips is what runs.
"""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from importlib import metadata, resources
from typing import TYPE_CHECKING

from queen_manifests.errors import Unavailable

if TYPE_CHECKING:
    from importlib.abc import Traversable

HEAD = b"#!/usr/bin/env python3\n# queen-supervisor-installer, zipped by `queen init`.\n"
OLDEST_MINOR = 10
# Everything that we import, but for the signature verifier, which is not pure Python. httpx also
# requires anyio, which only its asynchronous client imports.
_LIBRARIES = "certifi click h11 httpcore httpx idna platformdirs truststore"
_OURS = "queen_app queen_host queen_installer queen_launcher queen_manifests"
PACKAGES = {
    "queen-supervisor-installer": _OURS.split(),
    **{name: [name] for name in _LIBRARIES.split()},
}
# A list of kinds, so that an editor's backup or a cache in a checkout changes nothing.
_KINDS = (".py", ".php", ".pem", ".json", ".template")
# Enough for a scanner, and for bin/queen to pack itself again. The rest varies with the builder.
_HEADERS = ("Name", "Version", "Requires-Python", "License-File")


def build() -> bytes:
    packed = io.BytesIO(HEAD)
    packed.seek(0, io.SEEK_END)
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(_members()):
            member = zipfile.ZipInfo(name)  # Dated 1980.
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=9)
    return packed.getvalue()


def _members() -> Iterator[tuple[str, bytes]]:
    entry = resources.files("queen_installer.portable").joinpath("entry.py")
    yield "__main__.py", entry.read_bytes()
    for name, packages in PACKAGES.items():
        distribution = metadata.distribution(name)
        _require_oldest_python(distribution)
        yield from _description(distribution)
        for package in packages:
            yield from _files(resources.files(package), package)


def _files(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
    for child in folder.iterdir():
        if child.name.startswith("."):
            continue
        if child.is_dir():
            yield from _files(child, f"{path}/{child.name}")
        elif child.name.endswith(_KINDS):
            yield f"{path}/{child.name}", child.read_bytes()


def _description(distribution: metadata.Distribution) -> Iterator[tuple[str, bytes]]:
    about = distribution.metadata
    folder = f"{about['Name'].replace('-', '_')}-{distribution.version}.dist-info"
    lines = [f"{key}: {value}\n" for key in _HEADERS for value in about.get_all(key) or ()]
    yield f"{folder}/METADATA", "".join(["Metadata-Version: 2.4\n", *lines]).encode()
    for name in about.get_all("License-File") or ["LICENSE"]:
        text = distribution.read_text(f"licenses/{name}") or distribution.read_text(name)
        if text is None:
            raise _unfit(distribution, "is installed without its licence")
        yield f"{folder}/licenses/{name}", text.encode()


def _require_oldest_python(distribution: metadata.Distribution) -> None:
    needed = "".join(distribution.metadata.get_all("Requires-Python") or ())
    if (oldest := re.search(r">=\s*3\.(\d+)", needed)) and int(oldest[1]) > OLDEST_MINOR:
        raise _unfit(distribution, f"needs Python {needed}, and a host may have 3.{OLDEST_MINOR}")


def _unfit(distribution: metadata.Distribution, reason: str) -> Unavailable:
    return Unavailable(
        "unavailable.package",
        f"cannot put {distribution.name} {distribution.version} in bin/queen: it {reason}",
        "Install this tool with the pinned requirements that `make dist` writes, and try again.",
    )
