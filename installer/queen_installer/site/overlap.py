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
from functools import partial

from queen_installer.disk import files
from queen_installer.master.drain import Drain
from queen_installer.master.holder import Holder
from queen_installer.master.operate import DEFAULT_WAIT, Master, attempts
from queen_installer.master.ready import wait_until_ready
from queen_installer.site import second_master, workers
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site
from queen_installer.system.logs import last_lines
from queen_manifests.errors import CheckFailed, QueenError

_OUTPUT = "output.log"
_WITHOUT = "Restart without --overlap."


def require_possible(site: Site, old: Master) -> Holder:
    """Return the running master, if jobs lose nothing by running outside its service."""
    if site.service and (lost := site.service.lost_outside()):
        raise CheckFailed(
            "service.overlap",
            f"{site.service.name} has {', '.join(lost)}, which the jobs of a temporary master "
            "would run without",
            _WITHOUT,
        )
    if site.service and not site.launcher:
        message = f"{site.service.name} does not start Queen's engine by a launcher"
        raise CheckFailed("service.overlap", message, _WITHOUT)
    if not (running := old.holder()):
        message = (
            "the running master's environment cannot be seen from here, and --overlap needs it"
        )
        raise CheckFailed("service.overlap", message, _WITHOUT)
    return running


@contextmanager
def covering(it: Inspection, running: Holder, limit: float | None) -> Iterator[None]:
    """Have this release's workers take jobs throughout the block, and drain them after it.

    If they do not become ready, the block is not entered.
    """
    site, since = it.site, time.time()
    host = site.state_dir if os.path.isdir(site.state_dir) else running.state_dir
    master = Master(os.path.realpath(host), reporter=site.reporter).temporary
    site.reporter.step(
        "Starting this release's workers beside the old ones. The restart goes on even if you "
        "interrupt this command."
    )
    process = _start(it, running, master.state_dir)
    try:
        expected = workers.expectation(it, limit)._replace(has_exited=partial(_has_ended, process))
        if not (outcome := wait_until_ready(master, expected)).ready:
            said = last_lines(f"{master.state_dir}/{_OUTPUT}", 0)
            raise workers.not_ready_beside(site, outcome, running, since, said)
        yield
    finally:
        if _drain(master, process):
            shutil.rmtree(master.state_dir, ignore_errors=True)


def clear_leftovers(site: Site, limit: float | None) -> None:
    """Wait for the temporary master of a restart that was killed, and remove its files."""
    for master in (each.temporary for each in (site.master, site.master_in_charge())):
        if os.path.lexists(master.state_dir):
            if master.lock() is not None:
                site.reporter.step("Letting the jobs of an earlier temporary master finish.")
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


def _has_ended(process: subprocess.Popen[bytes]) -> bool:
    return process.poll() is not None


def _drain(master: Master, process: subprocess.Popen[bytes]) -> bool:
    """Let its jobs finish, and return whether it has ended."""
    reporter, drain, seconds = master.reporter, None, DEFAULT_WAIT
    process.terminate()  # First, so that nothing below can keep it running.
    reporter.step("Letting the temporary master's jobs finish.")
    with suppress(QueenError):
        seconds = master.default_wait("terminate")
    for _ in attempts(seconds):
        has_ended = _has_ended(process)
        with suppress(QueenError):
            status = master.look().health.status
            drain = drain or Drain(str(status.instance_id), sees_processes=True)
            drain.take(status)
            reporter.waiting(drain.waiting_for())
        if has_ended:
            if harm := drain.harm() if drain else None:
                reporter.note(harm)
            return True
    reporter.note(f"the temporary master (PID {process.pid}) has not ended after {seconds:g} s.")
    return False
