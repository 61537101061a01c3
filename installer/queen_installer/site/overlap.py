"""`restart --overlap`: a temporary master of the new release takes the jobs during a restart.

It runs outside the service, as a child of ours that gets SIGTERM if we die. We never kill it.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from queen_installer.disk import files
from queen_installer.master.drain import Drain
from queen_installer.master.holder import Holder
from queen_installer.master.operate import DEFAULT_WAIT, Master, attempts
from queen_installer.master.ready import wait_until_ready
from queen_installer.site import second_master, workers
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site
from queen_installer.site.turn import Turn
from queen_installer.system.logs import last_lines
from queen_manifests.errors import CheckFailed, QueenError

_OUTPUT = "output.log"


def require_possible(site: Site, old: Master) -> Holder:
    """Return the running master, if jobs lose nothing by running outside its service."""
    service, state_dir = site.service, site.state_dir
    if service and (lost := ", ".join(service.lost_outside())):
        why = f"{service.name} has {lost}, which the jobs of a temporary master would run without"
    elif service and not site.launcher:
        why = f"{service.name} does not start Queen's engine by a launcher"
    elif service and service.makes(state_dir) and not os.path.isdir(state_dir):
        why = f"{service.name} has not yet made the state directory {state_dir}"
    elif running := old.holder():
        return running
    else:
        why = "the running master's environment cannot be seen from here, and --overlap needs it"
    raise CheckFailed("service.overlap", why, "Restart without --overlap.")


@contextmanager
def covering(it: Inspection, running: Holder, limit: float | None) -> Iterator[None]:
    """Have this release's workers take jobs throughout the block, and drain them after it.

    If they do not become ready, the block is not entered.
    """
    site, master, since = it.site, it.site.master.temporary, time.time()
    site.reporter.step(
        "Starting this release's workers beside the old ones. The restart goes on even if you "
        "interrupt this command."
    )
    with Turn(site.reporter, limit) as turn:
        # It has just moved. This is where `pause`, `status` and the next restart will look.
        if not os.path.isdir(site.state_dir):
            with files.writing_in(os.path.dirname(site.state_dir)):
                os.mkdir(site.state_dir, 0o700)
                os.chmod(site.state_dir, 0o700)  # It may have inherited a setgid bit.
            turn.lock([(site.state_dir, site.user.uid)])
        process = _start(it, running, master.state_dir)
        try:
            expected = workers.expectation(it, limit)
            expected = expected._replace(has_exited=lambda: process.poll() is not None)
            if not (outcome := wait_until_ready(master, expected)).ready:
                said = last_lines(f"{master.state_dir}/{_OUTPUT}", 0)
                raise workers.not_ready_beside(site, outcome, running, since, said)
            yield
        finally:
            _drain(master, process)


def clear_leftovers(master: Master, limit: float | None) -> None:
    """Wait for the temporary master of a restart that was killed, and remove its files."""
    if os.path.lexists(master.state_dir):
        master.reporter.step("Clearing up after a restart that was killed.")
        master.stop(limit)
        shutil.rmtree(master.state_dir)


def _start(it: Inspection, running: Holder, state_dir: str) -> subprocess.Popen[bytes]:
    """Start it with its output in a file. A pipe would close with us, and that would cut a job."""
    runner = it.site.runner._replace(environ=running.environ)
    with files.writing_in(state_dir):
        os.mkdir(state_dir, 0o700)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        output = os.open(f"{state_dir}/{_OUTPUT}", flags, 0o600)
    try:
        return second_master.start(
            runner,
            str(it.started),
            state_dir,
            with_workers=True,
            stdout=output,
            stderr=output,
            umask=running.umask,
        )
    finally:
        os.close(output)


def _drain(master: Master, process: subprocess.Popen[bytes]) -> None:
    """Let its jobs finish, and remove its files once it has ended."""
    reporter, drain, seconds = master.reporter, None, DEFAULT_WAIT
    process.terminate()  # First, so that nothing below can keep it running.
    reporter.step("Letting the temporary master's jobs finish.")
    with suppress(QueenError):
        seconds = master.default_wait("terminate")
    for _ in attempts(seconds):
        has_ended = process.poll() is not None
        with suppress(QueenError):
            status = master.look().health.status
            drain = drain or Drain(str(status.instance_id), sees_processes=True)
            drain.take(status)
            reporter.waiting(drain.waiting_for())
        if has_ended:
            if drain and (harm := drain.harm()):
                reporter.note(harm)
            shutil.rmtree(master.state_dir, ignore_errors=True)
            return
    reporter.note(f"the temporary master (PID {process.pid}) has not ended after {seconds:g} s.")
