"""Queen's verdicts on a master: live, ready, and at capacity."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from queen_installer.master.state import State
from queen_installer.master.status import CLOCK_SKEW, Status, is_int, observe
from queen_manifests import limits
from queen_manifests.documents import Document
from queen_manifests.errors import QueenError

NOT_LIVE, NO_DEPTH = "supervisor_not_live", "queue_depth_unavailable"
NO_WORKER, NOT_CONSUMING = "pool_zero_capacity", "pool_not_consuming"
_MEANINGS = {
    NOT_LIVE: "no master is live",
    "supervisor_not_running": "the master is paused or not running",
    "pool_health_unavailable": "the status lists no pools",
    "pool_health_malformed": "a pool in the status cannot be read",
    "pool_capacity_malformed": "has no valid count of workers",
    NO_WORKER: "wants workers and has none",
    NO_DEPTH: "has no queue depth from the broker",
    NOT_CONSUMING: "has no worker that can fetch jobs",
    "pool_below_desired_capacity": "has fewer workers than it wants",
    "worker_restart_circuit_unhealthy": "has workers that crashed lately",
    "pool_worker_not_consuming": "has a worker that cannot fetch jobs",
}
IGNORABLE = tuple(code for code in _MEANINGS if code != NOT_LIVE)
FAILING_SECONDS = 60
_POP_FAILURES_LIMIT = 2 * limits.KIB
_ERROR_BYTES = 512


class Failing(NamedTuple):
    """A worker whose pops fail."""

    pid: int
    seconds: int
    failures: int
    error: str | None


class Pool:
    def __init__(self, entry: Document, failing: dict[int, Failing]) -> None:
        self.entry = entry
        self.pids = self._pids("pids")
        self.failing = sorted(
            (failing[pid] for pid in self.pids & failing.keys()), key=lambda f: (-f.seconds, f.pid)
        )
        self._stuck = {worker.pid for worker in self.failing if worker.seconds >= FAILING_SECONDS}

    @property
    def name(self) -> str:
        return f"{self.supervisor}/{self._text('queue')}"

    @property
    def supervisor(self) -> str:
        return self._text("supervisor")

    @property
    def desired(self) -> int:
        return self._count("desired")

    @property
    def workers(self) -> int:
        return self._count("running") + self._count("draining")

    @property
    def all_pids(self) -> set[int]:
        return self.pids | self._pids("draining_pids")

    @property
    def wants_workers(self) -> bool:
        return self.desired > 0

    @property
    def has_depth(self) -> bool:
        return self.entry.get("depth_available") is True

    @property
    def crashes(self) -> int:
        return self._count("restart_failures")

    @property
    def was_polled(self) -> bool:
        """A master's first status has no depth and wants no workers."""
        return self.has_depth or self.wants_workers

    def _pids(self, key: str) -> set[int]:
        pids = self.entry.get(key)
        return {pid for pid in pids if is_int(pid, 1)} if isinstance(pids, list) else set()

    def _count(self, key: str) -> int:
        value = self.entry.get(key)
        return value if is_int(value, 0) else 0

    def _text(self, key: str) -> str:
        value = self.entry.get(key)
        return value if isinstance(value, str) else "?"

    def readiness(self) -> Iterator[str]:
        get = self.entry.get
        desired, running = get("desired"), get("running")
        if not (is_int(desired, 0) and is_int(running, 0)):
            yield "pool_capacity_malformed"
        elif desired > 0 and running == 0:
            yield NO_WORKER
        if not self.has_depth or not is_int(get("depth"), 0):
            yield NO_DEPTH
        if self.pids and self._stuck == self.pids:
            yield NOT_CONSUMING

    def capacity(self) -> Iterator[str]:
        get = self.entry.get
        desired, running, failures = get("desired"), get("running"), get("restart_failures")
        if is_int(desired, 0) and is_int(running, 0) and running < desired:
            yield "pool_below_desired_capacity"
        never_failed = is_int(failures, 0) and failures == 0
        if get("restart_state") != "closed" or not never_failed or get("healthy") is not True:
            yield "worker_restart_circuit_unhealthy"
        if self._stuck:
            yield "pool_worker_not_consuming"

    def issue(self, code: str) -> Document:
        return {"code": code, **{key: self._text(key) for key in ("supervisor", "queue")}}

    def document(self) -> Document:
        return self.entry | {
            "not_consuming": [worker._asdict() for worker in self.failing],
            "not_consuming_seconds": self.failing[0].seconds if self.failing else None,
        }


class Health:
    def __init__(self, status: Status, failing: dict[int, Failing]) -> None:
        self.status = status
        listed = status.document.get("pool_status")
        self._entries = [
            Pool(entry, failing) if isinstance(entry, dict) else entry
            for entry in (listed if isinstance(listed, list) else [])
        ]
        self.pools = [entry for entry in self._entries if isinstance(entry, Pool)]
        self.readiness_issues = list(self._readiness())
        capacity = [pool.issue(code) for pool in self.pools for code in pool.capacity()]
        self.capacity_issues = self.readiness_issues + capacity

    @property
    def workers(self) -> int:
        return sum(pool.workers for pool in self.pools)

    @property
    def supervisors(self) -> dict[str, list[Pool]]:
        """Return the pools of each supervisor, which share its workers."""
        found: dict[str, list[Pool]] = {}
        for pool in self.pools:
            found.setdefault(pool.supervisor, []).append(pool)
        return found

    def _readiness(self) -> Iterator[Document]:
        if not self.status.live:
            yield {"code": NOT_LIVE}
        if self.status.state != "running":
            yield {"code": "supervisor_not_running"}
        if not self._entries:
            yield {"code": "pool_health_unavailable"}
        for entry in self._entries:
            if isinstance(entry, Pool):
                yield from map(entry.issue, entry.readiness())
            else:
                yield {"code": "pool_health_malformed"}

    def document(self) -> Document:
        document = self.status.document | {
            "state": self.status.state,
            "live": self.status.live,
            "ready": not self.readiness_issues,
            "readiness_issues": self.readiness_issues,
            "processing_healthy": not self.capacity_issues,
            "processing_health_issues": self.capacity_issues,
        }
        if self._entries:
            pools = [each.document() if isinstance(each, Pool) else each for each in self._entries]
            document["pool_status"] = pools
        return document


def describe(issue: Document) -> str:
    pool = f"{issue['supervisor']}/{issue['queue']} " if "queue" in issue else ""
    return f"{pool}{_MEANINGS[str(issue['code'])]} ({issue['code']})"


def assess(state: State) -> Health:
    status = observe(state)
    # Another host's PIDs say nothing about the files that are here.
    host = status.document.get("hostname")
    is_local = not isinstance(host, str) or host in ("", os.uname().nodename)
    return Health(status, _failing_workers(state, status.now) if is_local else {})


def _failing_workers(state: State, now: int) -> dict[int, Failing]:
    """Workers write these files, so an unsafe or malformed one is skipped."""
    failing = {}
    with suppress(OSError, QueenError), state.child("exits") as exits:
        for name in os.listdir(exits.fd):
            pid, _, kind = name.partition(".")
            if kind != "pop-failures" or not (pid.isascii() and pid.isdigit()):
                continue
            with suppress(OSError, QueenError):
                report = exits.read(name, _POP_FAILURES_LIMIT) or {}
                since, failures = report.get("failing_since"), report.get("failures")
                if is_int(since, 1) and since <= now + CLOCK_SKEW and is_int(failures, 1):
                    seconds = max(now - since, 0)
                    failing[int(pid)] = Failing(int(pid), seconds, failures, _error(report))
    return failing


def _error(report: Document) -> str | None:
    """As Queen shows it: one line, of at most 512 bytes."""
    if not isinstance(error := report.get("error"), str):
        return None
    line = re.sub(r"[\x00-\x1f\x7f]+", " ", error).encode(errors="replace")
    return line[:_ERROR_BYTES].decode(errors="ignore")
