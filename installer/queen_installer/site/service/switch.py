"""Have a manager stop or restart a service, with no job cut short and no master left paused.

The definition in force may allow a stop only ten seconds, so the master may have to be paused
first. Nothing could undo that after a SIGKILL, so a child does it all, which no signal to us ends.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from queen_installer.disk.flock import try_flock
from queen_installer.master.drain import Drain
from queen_installer.master.operate import Master
from queen_installer.master.timing import Timing, stop_deadline
from queen_installer.site.managers.interface import Service
from queen_installer.site.managers.tool import SECONDS
from queen_installer.system.detached import run_detached
from queen_installer.system.reporter import SILENT, Reporter
from queen_manifests.errors import QueenError


@contextmanager
def one_at_a_time(name: str, reporter: Reporter) -> Iterator[None]:
    """The child of a run that was cut short holds this lock until it has finished."""
    fd = os.open(f"/run/queen-service-{name}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        while not try_flock(fd):
            reporter.waiting(f"an earlier run is still changing {name}")
            time.sleep(0.1)
        yield
    finally:
        os.close(fd)


def switch(service: Service, master: Master | None, act: Callable[[float], None]) -> None:
    """`master` is the service's own. `act` stops it, and is told how long that may take."""
    if not (master and (seen := master.running()) and seen.health.status.live):
        run_detached(lambda: act(stop_deadline(0) + SECONDS), lambda: None)
        return
    status, reporter, quiet = seen.health.status, master.reporter, master._replace(reporter=SILENT)
    instance, timing = str(status.instance_id), Timing.of(status.configuration, "its status")
    is_gentle = (
        seen.holder and service.is_main_process(seen.holder) and service.drains_at_a_stop(timing)
    )
    drain = Drain(instance, sees_processes=seen.holder is not None)

    def work() -> None:
        try:
            if not is_gentle:
                quiet.request("pause", instance, quiet.default_wait("pause"))
            act(stop_deadline(timing.grace[0]) + SECONDS)
            # A shell with no exec takes the manager's signal, and leaves the master behind.
            if (quiet.lock() or {}).get("instance_id") == instance:
                quiet.stop(None)
        except BaseException:
            with suppress(QueenError):
                quiet.request("continue", instance, 5)
            raise

    def watch() -> None:
        with suppress(QueenError):
            drain.take(master.look().health.status)
        reporter.waiting(drain.waiting_for())

    reporter.step(
        "Letting the running jobs finish. That goes on even if you interrupt this command."
    )
    run_detached(work, watch)
    if harm := drain.harm():
        reporter.note(harm)
