"""What goes into bin/queen: the same files for the same version of this tool, wherever it runs.

It holds source and no bytecode, so what a reviewer unzips is what runs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata, resources
from typing import TYPE_CHECKING

from queen_installer import __version__
from queen_manifests.errors import Unavailable
from queen_manifests.values import Version

if TYPE_CHECKING:
    from importlib.abc import Traversable

HEAD = (
    f"#!/usr/bin/env python3\n# queen-supervisor-installer {__version__}, zipped by `queen init`.\n"
).encode()
# 0.2.0 wrote no version. It does not recognise a head that has one, and so replaces no newer file.
_ANY_HEAD = re.compile(
    rb"#!/usr/bin/env python3\r?\n# queen-supervisor-installer(?: ([\d.]+))?, zipped by"
)
_OURS = ("queen_app", "queen_host", "queen_installer", "queen_launcher", "queen_manifests")
# Everything that we import, but for the signature verifier, which is not pure Python. httpx also
# requires anyio, which only its asynchronous client imports. pyproject.toml has the same versions.
LIBRARIES = {
    "certifi": "2026.10.19.post1",
    "click": "8.5.1",
    "h11": "0.16.0",
    "httpcore": "1.0.9",
    "httpx": "0.29.0",
    "idna": "3.22",
    "platformdirs": "4.12.4",
    "truststore": "0.10.5",
}
# A list of kinds, so that an editor's backup or a cache in a checkout changes nothing. It leaves
# out certifi's certificates, as downloads trust the host's.
_KINDS = (".py", ".php", ".json", ".template")
# Enough for a scanner, and for bin/queen to pack itself again. The rest varies with the builder.
_HEADERS = ("Name", "Version", "Requires-Python", "License-File")


@cache
def members() -> dict[str, bytes]:
    """Return each file's content by its name, in the order in which they are packed."""
    return dict(sorted(_members()))


def written_by(program: bytes) -> Version | None:
    """Return the version of this tool that a file's first two lines name, which proves nothing."""
    if head := _ANY_HEAD.match(program):
        with suppress(ValueError):
            return Version((head[1] or b"0.2.0").decode())
    return None


def _members() -> Iterator[tuple[str, bytes]]:
    entry = resources.files("queen_installer.bin_queen").joinpath("entry.py")
    yield "__main__.py", entry.read_bytes()
    yield from _description(metadata.distribution("queen-supervisor-installer"))
    for name, version in LIBRARIES.items():
        yield from _description(_installed(name, version))
    for package in (*_OURS, *LIBRARIES):
        yield from _files(resources.files(package), package)


def _installed(name: str, version: str) -> metadata.Distribution:
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        raise _wrong_package(f"{name} {version}", "it is not installed") from None
    if distribution.version != version:
        raise _wrong_package(f"{name} {version}", f"{name} {distribution.version} is installed")
    return distribution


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
            raise _wrong_package(f"the licence of {distribution.name}", "it is not installed")
        yield f"{folder}/licenses/{name}", text.encode()


def _wrong_package(needed: str, reason: str) -> Unavailable:
    return Unavailable(
        "unavailable.package",
        f"the bin/queen of version {__version__} must contain {needed}, but {reason}",
        "Install this tool again in an environment of its own, such as with uv or pipx.",
    )
