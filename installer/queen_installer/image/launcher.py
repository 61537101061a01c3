"""The export's launcher, launcher.php with an engine's path and digest filled in.

It is PHP because every such image has that. A shell would drop variables whose names it cannot
hold, such as the `a.b` that Kubernetes allows, and add its own.
"""

from __future__ import annotations

import re
from importlib import resources

from queen_manifests.receipt import BINARY_NAME
from queen_manifests.targets import BY_NAME, Target
from queen_manifests.values import Sha256, Version

_HEAD = re.compile(
    rb"#!/usr/bin/env php\n<\?php\n// The launcher of queen-supervisor, written by `queen export`"
    rb".*\n\$engine = __DIR__ \. '/([^/]+)/([^/]+)/"
)


def render(version: Version, target: Target, binary_sha256: Sha256) -> bytes:
    """None of these types can hold a quote, so each stays text in PHP."""
    template = resources.files("queen_installer.image").joinpath("launcher.php").read_text("ascii")
    engine = f"{version}/{target.name}/{BINARY_NAME}"
    return template.replace("@ENGINE@", engine).replace("@SHA256@", binary_sha256).encode()


def engine_named_by(content: bytes) -> tuple[Version, Target] | None:
    """Return what a launcher of ours claims to start, or None for any other file."""
    if match := _HEAD.match(content):
        try:
            return Version(match[1].decode()), BY_NAME[match[2].decode()]
        except (KeyError, ValueError):
            return None
    return None
