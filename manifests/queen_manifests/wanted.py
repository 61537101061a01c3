"""Which engine is wanted: its version, and the digests that it is held to."""

from __future__ import annotations

from typing import NamedTuple

from queen_manifests.errors import Untrusted
from queen_manifests.lock import Lock
from queen_manifests.values import Sha256, Version


class Wanted(NamedTuple):
    version: Version
    origin: str
    lock: Lock | None
    digests: dict[str, Sha256]  # all that the manifest must have, by the place that gave each

    def require_manifest(self, found: Sha256, what: str, hint: str) -> None:
        for origin, expected in self.digests.items():
            if found != expected:
                message = f"{what} has SHA-256 {found}, but {origin} requires {expected}"
                raise Untrusted("pin.mismatch", message, hint)
