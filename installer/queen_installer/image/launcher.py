"""The export's launcher, launcher.php with an engine's path and digest filled in.

It is PHP because every such image has that. A shell would drop variables whose names it cannot
hold, such as the `a.b` that Kubernetes allows, and add its own.
"""

from __future__ import annotations

import hashlib
import re

from queen_installer.system import templates
from queen_manifests.pins import CLIENT, CLIENT_PIN_FILE
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.targets import BY_NAME, Target
from queen_manifests.values import Sha256, Version

_HEAD = re.compile(
    rb"#!/usr/bin/env php\n<\?php\n// The launcher of queen-supervisor, written by `queen export`"
    rb".*\n\$engine = __DIR__ \. '/([^/]+)/([^/]+)/"
)
# The SHA-256 of each earlier release's launcher, so that their exports still verify. Each is taken
# with @ENGINE@ and @SHA256@ left in, and every other mark filled in.
_RELEASED_TEMPLATES = {
    "23ac90e3f2f680d58b7ca3eb6b3d15b0ea2add4146bfd321b4521bbb09a98c48",  # 0.2.0
    "f8eeafd72d46d0763b6ec44fe6d6ec9e2333c2c6ee436d4afbdd8de854e14788",  # 0.3.0
}


def render(version: Version, target: Target, binary_sha256: Sha256) -> bytes:
    """None of these types can hold a quote, so each stays text in PHP."""
    template = templates.read(templates.EXPORT_LAUNCHER)
    return (
        template.replace("@ENGINE@", _engine(version, target))
        .replace("@SHA256@", binary_sha256)
        .replace("@CLIENT@", CLIENT)
        .replace("@PIN_FILE@", CLIENT_PIN_FILE)
        .encode()
    )


def is_for(content: bytes, version: Version, target: Target, binary_sha256: Sha256) -> bool:
    """Say whether this release of the tool, or an earlier one, wrote it for this very engine."""
    template = content
    for mark, value in ((b"@ENGINE@", _engine(version, target)), (b"@SHA256@", binary_sha256)):
        if mark in content:  # It was never filled in.
            return False
        template = template.replace(value.encode(), mark)
    is_earlier = hashlib.sha256(template).hexdigest() in _RELEASED_TEMPLATES
    return is_earlier or content == render(version, target, binary_sha256)


def engine_named_by(content: bytes) -> tuple[Version, Target] | None:
    """Return what a launcher of ours claims to start, or None for any other file."""
    if match := _HEAD.match(content):
        try:
            return Version(match[1].decode()), BY_NAME[match[2].decode()]
        except (KeyError, ValueError):
            return None
    return None


def _engine(version: Version, target: Target) -> str:
    return f"{version}/{target.name}/{BINARY_NAME}"
