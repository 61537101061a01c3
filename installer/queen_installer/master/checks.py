"""What a check asks of one status, and what a wait asks of several in a row."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from queen_installer.master.health import NOT_LIVE, Health, Pool, describe
from queen_manifests.documents import Document

HEARTBEATS = 2


class Check(NamedTuple):
    liveness: bool = False
    readiness: bool = False
    capacity: bool = False
    ignored: Collection[str] = ()

    @property
    def is_asked(self) -> bool:
        return self.liveness or self.readiness or self.capacity

    def failures(self, health: Health) -> list[Document]:
        if self.capacity or self.readiness:
            issues = health.capacity_issues if self.capacity else health.readiness_issues
            return [issue for issue in issues if issue["code"] not in self.ignored]
        return [{"code": NOT_LIVE}] if self.liveness and not health.status.live else []

    def why_not(self, health: Health) -> str | None:
        if not (failures := self.failures(health)):
            return None
        if reason := health.status.why_not_live():
            return f"no master is live: {reason} ({NOT_LIVE})"
        return "; ".join(map(describe, failures[:10]))


class Steady:
    """One status proves little: the first is written before any worker starts, and the next
    counts a worker that is about to crash as running. So a check must pass after a real poll,
    and again two heartbeats later, with no crash in between. Between them, workers may recycle.
    """

    def __init__(self, check: Check) -> None:
        self._check = check
        self._last: Health | None = None
        self._beats_since_ready: int | None = None
        self._crashed: Pool | None = None

    def why_not(self, health: Health) -> str | None:
        """Take the next look into account. Return None once the master has proved itself."""
        status, last, self._last = health.status, self._last, health
        if last and last.status.instance_id != status.instance_id:
            last = self._crashed = None
        is_later = last is not None and last.status.beat != status.beat
        crashed = _crashed_since(last, health) if last else None
        self._crashed = crashed or self._crashed
        if not last or crashed or not status.live:
            self._beats_since_ready = None

        reason = self._check.why_not(health)
        if self._beats_since_ready is not None:
            self._beats_since_ready += is_later
        elif not reason and (is_later or any(pool.was_polled for pool in health.pools)):
            self._beats_since_ready = 0
        if not reason and (self._beats_since_ready or 0) >= HEARTBEATS:
            return None
        if status.live and self._crashed and any(pool.crashes for pool in health.pools):
            return f"the workers of {self._crashed.name} keep crashing"
        if not reason and self._beats_since_ready is None:
            return "the master has not yet polled its queues or started a worker"
        return reason or "the workers have not yet stayed up for two heartbeats"


def _crashed_since(last: Health, health: Health) -> Pool | None:
    before = {pool.name: pool.crashes for pool in last.pools}
    return next((pool for pool in health.pools if pool.crashes > before.get(pool.name, 0)), None)
