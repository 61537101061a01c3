"""Which engine is wanted: its version, and the digests that it is held to."""

from __future__ import annotations

from queen_manifests.errors import Untrusted
from queen_manifests.values import Sha256, Version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from queen_manifests.lock import Lock


class Wanted:
    def __init__(
        self, version: Version, origin: str, lock: Lock | None, digests: dict[str, Sha256]
    ) -> None:
        """`digests` has every digest that the manifest must have, by the place that gave it."""
        self.version = version
        self.origin = origin
        self.lock = lock
        self.digests = digests

    def require_manifest(self, found: Sha256, what: str, hint: str) -> None:
        for origin, expected in self.digests.items():
            if found != expected:
                message = f"{what} has SHA-256 {found}, but {origin} requires {expected}"
                raise Untrusted("pin.mismatch", message, hint)
