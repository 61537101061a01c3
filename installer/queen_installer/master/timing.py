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
# The engine ends its own drain, so a long stop timeout costs little and outlasts a raised grace.
LEAST_DEADLINE = 3600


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
        pools = tuple(
            PoolTiming(name, _number(pool, "timeout"), _number(pool, "retry_after"))
            for name, pool in supervisors_of(configuration).items()
        )
        grace, limit = (_number(configuration, key) for key in ("shutdown_grace", "process_limit"))
        return cls(origin, grace, limit, pools)

    @property
    def grace(self) -> tuple[int, str]:
        """Return the grace, and where it came from."""
        if self.shutdown_grace is None:
            return STOCK_GRACE, "Queen's default"
        return self.shutdown_grace, self.origin


def supervisors_of(configuration: Document) -> dict[str, Document]:
    """The status lists them. `queen:supervisor-config` maps them by name."""
    found = configuration.get("supervisors")
    if isinstance(found, list):
        found = {str(p.get("name", n)): p for n, p in enumerate(found) if isinstance(p, dict)}
    named = found.items() if isinstance(found, dict) else ()
    return {name: options for name, options in named if isinstance(options, dict)}


def stop_deadline(grace: int) -> int:
    return max(LEAST_DEADLINE, grace + STOP_MARGIN)


def from_status(state_path: str) -> Timing:
    """A master that has stopped still tells. Only one that never ran leaves the numbers unknown."""
    try:
        with open_state(state_path) as state:
            return Timing.of(last_status(state).configuration, "the master's last status")
    except NoStatus:
        return Timing()


def _number(document: Document, key: str) -> int | None:
    value = document.get(key)
    return value if is_int(value, 0) and value < 10**9 else None
