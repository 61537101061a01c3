"""The numbers that decide whether a stop is clean, and where they come from."""

from __future__ import annotations

from typing import NamedTuple

from queen_installer.master.errors import NoStatus
from queen_installer.master.state import open_state
from queen_installer.master.status import is_int, last_status
from queen_manifests.documents import Document

STOCK_GRACE = 75
# After the grace, the master needs a little longer to reap its workers. Queen pairs 75 with 90.
STOP_MARGIN = 15


class PoolTiming(NamedTuple):
    name: str
    timeout: int | None
    retry_after: int | None


class Timing(NamedTuple):
    origin: str = ""
    shutdown_grace: int | None = None
    process_limit: int | None = None
    pools: tuple[PoolTiming, ...] = ()

    @classmethod
    def of(cls, configuration: Document, origin: str) -> Timing:
        """The status lists its pools. `queen:supervisor-config` maps them by name."""
        found = configuration.get("supervisors")
        if isinstance(found, list):
            found = {str(p.get("name", n)): p for n, p in enumerate(found) if isinstance(p, dict)}
        pools = tuple(
            PoolTiming(name, _number(pool, "timeout"), _number(pool, "retry_after"))
            for name, pool in (found.items() if isinstance(found, dict) else ())
            if isinstance(pool, dict)
        )
        grace, limit = (_number(configuration, key) for key in ("shutdown_grace", "process_limit"))
        return cls(origin, grace, limit, pools)

    def grace(self, given: int | None) -> tuple[int, str]:
        """Return the grace, and where it came from."""
        if given is not None:
            return given, "--shutdown-grace"
        if self.shutdown_grace is not None:
            return self.shutdown_grace, self.origin
        return STOCK_GRACE, "Queen's default"


def from_status(state_path: str) -> Timing:
    """A master that has stopped still tells. Only one that never ran leaves the numbers unknown."""
    try:
        with open_state(state_path) as state:
            configuration = last_status(state).document.get("configuration")
    except NoStatus:
        return Timing()
    if not isinstance(configuration, dict):
        return Timing()
    return Timing.of(configuration, "the last status document")


def _number(document: Document, key: str) -> int | None:
    value = document.get(key)
    return value if is_int(value, 0) and value < 10**9 else None
