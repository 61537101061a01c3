"""Wait for a master whose workers prove themselves, and give up once they surely will not."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from queen_installer.master.checks import Check
from queen_installer.master.errors import OtherApp, StateDenied
from queen_installer.master.operate import START_SECONDS, Master, Seen, attempts
from queen_installer.master.steady import Steady
from queen_manifests.errors import CheckFailed

# Two deploys at once account for two masters, and a stop by hand for a third.
_MOST_MASTERS = 3


class Expectation(NamedTuple):
    # The real folder that the master must run, or None for any.
    release: str | None
    # How long a service may take to have a master hold the lock.
    start_seconds: float
    recycling: Collection[str] | None
    ignored: Collection[str] = ()
    # The user's own limit, which nothing extends.
    limit: float | None = None
    # For a master that no service would start again.
    has_exited: Callable[[], bool] = lambda: False


class Readiness(NamedTuple):
    # The last look, if a master was live then.
    seen: Seen | None
    # None if it is ready.
    cause: str | None
    # False if no pool needed a worker.
    has_seen_workers: bool = True
    # Workers started, and then failed or never finished booting.
    blames_workers: bool = False

    @property
    def ready(self) -> Seen | None:
        return None if self.cause else self.seen


def wait_until_ready(master: Master, expected: Expectation) -> Readiness:
    steady = Steady(Check(readiness=True, ignored=expected.ignored), expected.recycling)
    arrival = _Arrival(expected.start_seconds)
    for _ in attempts(expected.limit or math.inf):
        seen, cause = _look(master)
        if (
            seen
            and expected.release
            and seen.holder
            and seen.holder.runs(expected.release) is False
        ):
            return Readiness(seen, f"the master runs {seen.holder.release_in_words}")
        if seen:
            cause = steady.why_not(seen.health, time.monotonic(), seen.is_in_its_loop) or ""
        if seen and not cause:
            for note in steady.notes:
                master.reporter.note(note)
            return Readiness(seen, None, steady.has_seen_workers)
        if seen and steady.is_hopeless:
            return Readiness(seen, cause, blames_workers=steady.blames_workers)
        if expected.has_exited():
            return Readiness(None, "the master has exited")
        if failure := arrival.failure(master, seen):
            return Readiness(None, failure)
        master.reporter.waiting(cause)
    cause = f"after {expected.limit:g} s, {cause}"
    return Readiness(seen, cause, blames_workers=steady.has_seen_a_fault)


def _look(master: Master) -> tuple[Seen | None, str]:
    """Return a live master, or why there is none."""
    try:
        seen = master.look()
    except (OtherApp, StateDenied):
        raise
    except CheckFailed as error:  # A new master replaces what an old one left.
        return None, error.message
    if seen.health.status.is_starting:
        return None, "the master is starting"
    reason = seen.health.status.why_not_live()
    return (None, f"no master is live: {reason}") if reason else (seen, "")


class _Arrival:
    """Tells a master that is slow to start from one that will never be live."""

    def __init__(self, start_seconds: float) -> None:
        self._start_seconds = start_seconds
        self._masters: list[object] = []
        self._state: tuple[object, bool] = (None, False)
        self._since = time.monotonic()

    def failure(self, master: Master, live: Seen | None) -> str | None:
        lock = live.health.status.master if live else None
        with suppress(CheckFailed):
            lock = lock or master.lock()
        instance = (lock or {}).get("instance_id")
        if (instance, live is not None) != self._state:
            self._state, self._since = (instance, live is not None), time.monotonic()
        if lock and instance not in self._masters:
            self._masters.append(instance)
        if len(self._masters) > _MOST_MASTERS:
            return (
                f"{len(self._masters)} masters have started in turn, because each exited or was "
                "stopped, as by another restart"
            )
        waited = time.monotonic() - self._since
        if lock and not live and waited > START_SECONDS:
            return f"the master has written no status for {START_SECONDS} s"
        if not lock and waited > self._start_seconds:
            return f"no master has come up within {waited:.0f} s"
        return None
