"""What the workers of one supervisor have shown so far.

It is proved once a worker was seen in its loop, and two heartbeats then passed with no crash,
failed fetch or unrequested exit in any of its queues.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from queen_installer.master.health import NO_WORKER, Pool

HEARTBEATS = 2
# How long workers may go on failing, and the broker stay silent.
LOOK_SECONDS = 20
# After this, a worker counts as booted where its loop cannot be seen.
BOOT_SECONDS = 15

# Is given a worker's PID, and returns None if it cannot tell.
InLoop = Callable[[int], bool | None]


class Moment(NamedTuple):
    beat: int
    written: int
    # By our own clock, which is never set back.
    seen: float
    poll_interval: int

    def is_two_beats_after(self, then: Moment) -> bool:
        """A master that wakes for new jobs writes statuses between its heartbeats too."""
        seconds = max(self.written - then.written, self.seen - then.seen)
        return self.beat - then.beat >= HEARTBEATS and seconds >= HEARTBEATS * self.poll_interval

    def is_long_after(self, then: Moment) -> bool:
        """With a slow heartbeat, the time alone would not give a sound pool its chance."""
        return self.seen - then.seen >= LOOK_SECONDS and self.beat - then.beat > HEARTBEATS


class Proof:
    def __init__(self, *, minds_fetches: bool, may_exit: bool) -> None:
        self._minds_fetches, self._may_exit = minds_fetches, may_exit
        self.is_made = self.is_hopeless = False
        self.first_worker: Moment | None = None
        # The last crash or failed fetch, in words, and the last pool that a worker left unasked.
        self.failure: str | None = None
        self.quitter: str | None = None
        self._booted: Moment | None = None
        self._first_fault: Moment | None = None
        self._before: dict[str, Pool] = {}
        # When each worker counts as booted, if it stays hidden. One that is retired stays here.
        self._due: dict[int, float] = {}

    def take(self, pools: list[Pool], now: Moment, in_loop: InLoop) -> None:
        faults = [self._has_fault(pool) for pool in pools]
        self._before = {pool.name: pool for pool in pools}
        pids = {pid for pool in pools for pid in pool.pids}
        self.first_worker = self.first_worker or (now if pids else None)
        if any(faults):
            self._booted, self._first_fault = None, self._first_fault or now
            self._due = {pid: due for pid, due in self._due.items() if pid in pids}
        booted = self._booted_workers(pids, now, in_loop)
        # A worker that follows a crash must boot itself. Those of other queues do not vouch for it.
        if any(pool.crashes and pool.pids and not pool.pids & booted for pool in pools):
            self._booted = None
        elif booted:
            self._booted = self._booted or now
        self.is_made = self._booted is not None and now.is_two_beats_after(self._booted)
        if self.is_made:
            self._first_fault = None
        is_late = self._first_fault is not None and now.is_long_after(self._first_fault)
        # With a circuit open, the master itself has all but given up.
        self.is_hopeless = any(faults) and (is_late or any(_restart(p) == "open" for p in pools))

    def why_not(self, name: str) -> str:
        if self.failure:
            return self.failure
        if self.quitter and not self._may_exit:
            return f"the workers of {self.quitter} keep quitting, unasked by the master"
        if self._booted:
            return f"the workers of {name} have not yet run for two heartbeats"
        if self.first_worker:
            return f"no worker of {name} has been seen to finish booting"
        return f"{name} has no worker yet ({NO_WORKER})"

    def _booted_workers(self, pids: set[int], now: Moment, in_loop: InLoop) -> set[int]:
        seen = {pid: in_loop(pid) for pid in pids}
        for pid, is_in_loop in seen.items():
            if is_in_loop is None:
                self._due.setdefault(pid, now.seen + BOOT_SECONDS)
            else:
                self._due.pop(pid, None)
        overdue = {pid for pid, due in self._due.items() if due <= now.seen}
        return overdue | {pid for pid in pids if seen[pid]}

    def _has_fault(self, pool: Pool) -> bool:
        before = self._before.get(pool.name, pool)
        if pool.failing and self._minds_fetches:
            error = pool.failing[0].error or "no reason was given"
            self.failure = f"the workers of {pool.name} cannot fetch jobs: {error}"
            return True
        if pool.crashes > before.crashes or _restart(pool) in ("backoff", "open"):
            self.failure = f"the workers of {pool.name} keep crashing"
            return True
        # One that the master retires is listed as draining, unless it went between two looks.
        gone = before.pids - pool.all_pids
        if len(gone) <= max(len(before.pids) - pool.desired, 0):
            return False
        self._due = {pid: due for pid, due in self._due.items() if pid not in gone}
        if pool.crashes:
            self.failure = f"the workers of {pool.name} keep crashing"
            return True
        self.quitter = pool.name
        return not self._may_exit


def _restart(pool: Pool) -> object:
    """Return the state of a pool's restarts. An idle pool keeps that of its last crash."""
    return pool.entry.get("restart_state") if pool.wants_workers else None
