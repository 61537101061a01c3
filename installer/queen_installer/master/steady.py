"""Whether jobs can run, judged from one master's statuses in a row.

One status proves little. The first is written before any worker starts, and a later one counts a
worker that is about to crash, quit or fail its fetch as running. So each pool that wants workers
must show one and the same worker, with no failed fetch, two heartbeats apart.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from queen_installer.master.checks import Check
from queen_installer.master.health import NO_DEPTH, NO_WORKER, NOT_CONSUMING, Failing, Health, Pool
from queen_installer.master.status import Status, is_int
from queen_manifests.documents import field

HEARTBEATS = 2
# How long a pool has from its first worker, and the broker from its first silence.
LOOK_SECONDS = 20
# How long a pool may wait for its first worker, once the master has stopped adding any.
STALL_SECONDS = 120


class _Moment(NamedTuple):
    beat: int
    written: int
    # By our own clock.
    seen: float
    poll_interval: int

    def is_two_beats_after(self, then: _Moment) -> bool:
        """A master that wakes for new jobs writes statuses between its heartbeats too."""
        is_long_enough = self.written - then.written >= HEARTBEATS * self.poll_interval
        return self.beat - then.beat >= HEARTBEATS and is_long_enough

    def is_long_after(self, then: _Moment) -> bool:
        """With a slow heartbeat, the time alone would not give a sound pool its chance."""
        return self.seen - then.seen >= LOOK_SECONDS and self.beat - then.beat > HEARTBEATS


class _PoolRecord:
    def __init__(self) -> None:
        self.first_worker: _Moment | None = None
        self.is_proved = self.has_crashed = self.has_lost_workers = False
        self.failed_fetch: Failing | None = None
        self._sound_since: dict[int, _Moment] = {}

    def take(self, pool: Pool, now: _Moment, failing: list[Failing]) -> None:
        sound = pool.pids - {worker.pid for worker in failing}
        self.first_worker = self.first_worker or (now if pool.pids else None)
        self.has_crashed |= pool.crashes > 0
        self.has_lost_workers |= not self._sound_since.keys() <= pool.pids
        self.failed_fetch = failing[0] if failing else self.failed_fetch
        self._sound_since = {pid: self._sound_since.get(pid, now) for pid in sound}
        self.is_proved |= any(map(now.is_two_beats_after, self._sound_since.values()))


class Steady:
    def __init__(self, check: Check, recycling: Collection[str] | None = None) -> None:
        """`recycling` names the supervisors whose workers are meant to exit, if that is known."""
        self._check, self._recycling = check, recycling
        self._last: Status | None = None
        self._begin()

    def _begin(self) -> None:
        self._beat = self._most_workers = 0
        self._pools: dict[str, _PoolRecord] = {}
        self._polled: _Moment | None = None
        self._grown: _Moment | None = None
        self._failing: _Moment | None = None
        self.is_hopeless = False
        self.notes: list[str] = []

    def why_not(self, health: Health, clock: float) -> str | None:
        """Take the next look into account. Return None once the master has proved itself."""
        status, last, self._last = health.status, self._last, health.status
        if not (last and last.live and last.instance_id == status.instance_id):
            self._begin()
        elif last.beat != status.beat:
            self._beat += 1
        if not status.live:
            return self._check.why_not(health)
        now, self.notes = self._moment(status, clock), []
        if self._beat or any(pool.was_polled for pool in health.pools):
            self._polled = self._polled or now
        reasons = [self._judge_pool(pool, now) for pool in health.pools]
        reason = next(filter(None, [*reasons, self._judge_master(health, now)]), None)
        if not any(pool.wants_workers for pool in health.pools):
            self.notes.append("no pool needs a worker now, so starting one was not tested.")
        return reason

    def _moment(self, status: Status, clock: float) -> _Moment:
        poll = status.configuration.get("poll_interval")
        written = field(status.document, "updated_at_epoch", int)
        return _Moment(self._beat, written, clock, poll if is_int(poll, 0) else 0)

    def _judge_master(self, health: Health, now: _Moment) -> str | None:
        if self._grown is None or health.workers > self._most_workers:
            self._grown, self._most_workers = now, health.workers
        # A pool with no worker may only be waiting for its turn.
        is_failing = any(issue["code"] != NO_WORKER for issue in self._check.failures(health))
        self._failing = (self._failing or now) if is_failing else None
        if self._failing and now.is_long_after(self._failing):
            self.is_hopeless = True
        if now.seen - self._grown.seen > STALL_SECONDS and now.is_long_after(self._grown):
            self.is_hopeless = True
        if reason := self._check.why_not(health):
            return reason
        if self._polled is None:
            return "the master has not yet polled its queues or started a worker"
        is_settled = now.is_two_beats_after(self._polled)
        return None if is_settled else "the master has not yet run for two heartbeats"

    def _judge_pool(self, pool: Pool, now: _Moment) -> str | None:
        ignored = {*self._check.ignored}
        if not pool.wants_workers or (NO_WORKER in ignored and not pool.pids):
            self._pools.pop(pool.name, None)
            return None
        record = self._pools.setdefault(pool.name, _PoolRecord())
        record.take(pool, now, [] if ignored & {NO_DEPTH, NOT_CONSUMING} else pool.failing)
        if record.is_proved or self._is_excused(pool, record, now):
            return None
        is_late = record.first_worker is not None and now.is_long_after(record.first_worker)
        # With its circuit open, the master itself has all but given up.
        self.is_hopeless |= is_late or pool.entry.get("restart_state") == "open"
        if record.failed_fetch:
            error = record.failed_fetch.error or "no reason was given"
            return f"the workers of {pool.name} cannot fetch jobs: {error}"
        if record.has_crashed:
            return f"the workers of {pool.name} keep crashing"
        if record.has_lost_workers:
            return f"the workers of {pool.name} keep quitting, with exit code 0, as they start"
        if record.first_worker:
            return f"no worker of {pool.name} has yet stayed up for two heartbeats"
        return f"{pool.name} has no worker yet ({NO_WORKER})"

    def _is_excused(self, pool: Pool, record: _PoolRecord, now: _Moment) -> bool:
        """Under a stream of jobs, workers with `max_jobs` may never last two heartbeats."""
        if record.has_crashed or record.failed_fetch or not record.first_worker:
            return False
        if self._recycling is None:
            is_excused = now.is_two_beats_after(record.first_worker)
            cause = "That is normal only if it sets max_jobs or max_time"
        else:
            is_meant = pool.entry.get("supervisor") in [*self._recycling]
            is_excused = is_meant and now.is_long_after(record.first_worker)
            cause = "It sets max_jobs or max_time, and none has crashed or failed to fetch"
        if is_excused:
            self.notes.append(f"the workers of {pool.name} keep changing. {cause}.")
        return is_excused
