"""Whether jobs can run, judged from one master's statuses in a row.

One status proves little. The first is written before any worker starts, and a later one counts a
worker that is still booting as running. So each supervisor that wants workers must prove itself.
Its queues need not, because the engine moves its workers between them.
"""

from __future__ import annotations

from collections.abc import Collection

from queen_installer.master.checks import Check
from queen_installer.master.health import NO_DEPTH, NO_WORKER, NOT_CONSUMING, Health, Pool
from queen_installer.master.proof import InLoop, Moment, Proof
from queen_installer.master.status import Status, is_int
from queen_manifests.documents import field

# How long a supervisor may wait for a worker that has booted, once the master adds no more.
STALL_SECONDS = 120


class Steady:
    def __init__(self, check: Check, recycling: Collection[str] | None = None) -> None:
        """`recycling` names the supervisors whose workers are meant to exit, if that is known."""
        self._ignored, self._recycling = {*check.ignored}, recycling
        # A queue with no worker may only be waiting for its turn.
        self._check = check._replace(ignored={*check.ignored, NO_WORKER})
        self._last: Status | None = None
        self._begin()

    def _begin(self) -> None:
        self._beat = self._most_workers = 0
        self._proofs: dict[str, Proof] = {}
        self._polled: Moment | None = None
        self._grown: Moment | None = None
        self._failing: Moment | None = None
        self.is_hopeless = False
        self.notes: list[str] = []

    @property
    def has_seen_workers(self) -> bool:
        return any(proof.first_worker for proof in self._proofs.values())

    @property
    def has_seen_a_fault(self) -> bool:
        unmade = (proof for proof in self._proofs.values() if not proof.is_made)
        return any(proof.failure or proof.quitter for proof in unmade)

    @property
    def blames_workers(self) -> bool:
        """Once it is hopeless: did workers start, and then fail or never finish booting?"""
        return any(proof.first_worker and not proof.is_made for proof in self._proofs.values())

    def why_not(self, health: Health, clock: float, in_loop: InLoop = lambda _: None) -> str | None:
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
        reasons = [self._judge(*each, now, in_loop) for each in health.supervisors.items()]
        reason = next(filter(None, [*reasons, self._judge_master(health, now)]), None)
        if not any(pool.wants_workers for pool in health.pools) and not self.has_seen_workers:
            self.notes.append("no pool needs a worker now, so starting one was not tested.")
        if waiting := [pool.name for pool in health.pools if NO_WORKER in pool.readiness()]:
            self.notes.append(
                f"no worker has been given to {', '.join(waiting)} yet. The master adds or moves "
                "workers a few at a time. With balance auto, set min_processes_per_queue in "
                "config/queen.php to keep one on every queue."
            )
        return reason

    def _moment(self, status: Status, clock: float) -> Moment:
        poll = status.configuration.get("poll_interval")
        written = field(status.document, "updated_at_epoch", int)
        return Moment(self._beat, written, clock, poll if is_int(poll, 0) else 0)

    def _judge_master(self, health: Health, now: Moment) -> str | None:
        if self._grown is None or health.workers > self._most_workers:
            self._grown, self._most_workers = now, health.workers
        self._failing = (self._failing or now) if self._check.failures(health) else None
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

    def _judge(self, name: str, pools: list[Pool], now: Moment, in_loop: InLoop) -> str | None:
        if name not in self._proofs:
            minds_fetches = not self._ignored & {NO_DEPTH, NOT_CONSUMING}
            may_exit = name in (self._recycling or ())
            self._proofs[name] = Proof(minds_fetches=minds_fetches, may_exit=may_exit)
        proof = self._proofs[name]
        proof.take(pools, now, in_loop)
        needs_workers = NO_WORKER not in self._ignored and any(p.wants_workers for p in pools)
        if not (needs_workers or any(pool.pids for pool in pools)):
            return None
        if proof.is_made or self._is_excused(name, proof, now):
            return None
        self.is_hopeless |= proof.is_hopeless
        return proof.why_not(name)

    def _is_excused(self, name: str, proof: Proof, now: Moment) -> bool:
        """Under a stream of jobs, workers with `max_jobs` may come and go between our looks."""
        if proof.failure or not (proof.quitter and proof.first_worker):
            return False
        if self._recycling is None:
            is_excused = now.is_two_beats_after(proof.first_worker)
            cause = "That is normal only if it sets max_jobs or max_time"
        else:
            is_excused = name in self._recycling and now.is_long_after(proof.first_worker)
            cause = "It sets max_jobs or max_time, and none has crashed or failed to fetch"
        if is_excused:
            self.notes.append(f"the workers of {proof.quitter} keep changing. {cause}.")
        return is_excused
