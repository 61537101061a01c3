"""Looks and controls that wait. No lock is held, and root is itself again, between looks."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from queen_installer.master import control, holder
from queen_installer.master.checks import Check
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.master.drain import Drain
from queen_installer.master.errors import (
    ControlPending,
    NoStatus,
    NotLive,
    OtherApp,
    OtherInstance,
    StateBusy,
    StateDenied,
    StateMalformed,
)
from queen_installer.master.health import Health, assess
from queen_installer.master.holder import Holder
from queen_installer.master.processes import is_in_its_loop
from queen_installer.master.state import open_state
from queen_installer.master.status import is_int
from queen_installer.master.steady import Steady
from queen_installer.master.timing import STOP_MARGIN, from_status
from queen_installer.system.reporter import SILENT, Reporter
from queen_manifests.documents import Document
from queen_manifests.errors import CheckFailed

DEFAULT_WAIT = 120.0
# While its fork server boots, a master holds its lock for up to 60 s before its first status.
START_SECONDS = 90
_PAUSE = 0.05
_TEMPORARY = "overlap"


class Seen(NamedTuple):
    health: Health
    holder: Holder | None

    def is_in_its_loop(self, pid: int) -> bool | None:
        """Ask /proc about a worker, unless the master's PIDs are another container's."""
        return is_in_its_loop(pid) if self.holder else None

    def document(self) -> Document:
        release = self.holder.release if self.holder else None
        return self.health.document() | ({"release": release} if release else {})


class Master(NamedTuple):
    state_dir: str
    # Is given the process at every look, and raises OtherApp if that is not the one we mean.
    require_ours: Callable[[Holder], None] = lambda _: None
    reporter: Reporter = SILENT

    @property
    def temporary(self) -> Master:
        """The one that `restart --overlap` runs beside this one, whether or not it runs now."""
        return Master(f"{self.state_dir}/{_TEMPORARY}", reporter=self.reporter)

    def temporary_pid(self) -> object:
        with suppress(CheckFailed):  # A restart may be making or removing its folder just now.
            return (self.temporary.lock() or {}).get("pid")
        return None

    def look(self, instance: str | None = None) -> Seen:
        with open_state(self.state_dir) as state:
            health = assess(state)
        found = self._holder(health.status.master)
        control.require_instance(health.status, instance)
        return Seen(health, found)

    def running(self) -> Seen | None:
        """Return the master that holds the directory, even one that is draining or hung."""
        try:
            seen = self.look()
        except (OtherApp, StateBusy, StateDenied):
            raise
        except CheckFailed:
            return None  # No master outlives a directory that is missing or unsafe.
        return seen if seen.health.status.lock_held else None

    def lock(self) -> Document | None:
        """Return what the holder wrote in its lock. One that is starting has no status yet."""
        with suppress(NoStatus), open_state(self.state_dir) as state:
            if state.has(MASTER_LOCK):
                with state.control_lock() as held:
                    return held.master()
        return None

    def holder(self) -> Holder | None:
        return self._holder(self.lock())

    def inspect(self, check: Check, instance: str | None, wait: float) -> tuple[Seen, str | None]:
        """Return the look that passed the check, or the last one and why it did not."""
        steady = Steady(check) if wait and (check.readiness or check.capacity) else None
        for is_last in attempts(wait):
            try:
                seen = self.look(instance)
            except (NoStatus, StateBusy, StateMalformed, OtherInstance) as error:
                if is_last:
                    raise
                self.reporter.waiting(error.message)
                continue
            if steady:
                reason = steady.why_not(seen.health, time.monotonic(), seen.is_in_its_loop)
            else:
                reason = check.why_not(seen.health)
            if not reason:
                break
            self.reporter.waiting(reason)
        for note in steady.notes if steady and not reason else ():
            self.reporter.note(note)
        return seen, reason

    def request(self, command: str, instance: str | None, wait: float) -> control.Sent:
        deadline, seen = time.monotonic() + wait, self.look(instance)
        # Named now, so that waiting for the slot cannot turn the control on a fresh master.
        sent = self._send(command, str(seen.health.status.instance_id), wait)
        if not wait:
            return sent
        drain = Drain(sent.instance_id, sees_processes=seen.holder is not None)
        for _ in attempts(deadline - time.monotonic()):
            if not (remaining := self._remaining(sent, drain)):
                if harm := drain.harm():
                    self.reporter.note(harm)
                return sent
            self.reporter.waiting(remaining)
        raise CheckFailed(
            "control.timeout",
            f"`{command}` has not taken full effect within {wait:g} s: {remaining}",
            "The request is still pending. Look at `queen supervisor status`.",
        )

    def stop(self, wait: float | None) -> None:
        """Drain whichever master holds the directory, be it starting, live or draining."""
        started = time.monotonic()
        for is_last in attempts(wait or START_SECONDS):
            try:
                if self.lock() is not None:
                    left = wait and max(wait - (time.monotonic() - started), _PAUSE)
                    self.request("terminate", None, left or self.default_wait("terminate"))
                return
            except (NotLive, NoStatus, OtherInstance, StateMalformed):
                if is_last or self._hangs():
                    raise
                self.reporter.waiting("the old master is still starting")

    def default_wait(self, command: str) -> float:
        """Long enough for a drain, whatever the master's grace."""
        drains = command in ("pause", "terminate")
        grace = from_status(self.state_dir).shutdown_grace if drains else None
        return max(DEFAULT_WAIT, (grace or 0) + 2 * STOP_MARGIN)

    def _hangs(self) -> bool:
        status = seen.health.status if (seen := self.running()) else None
        return status is not None and not (status.live or status.is_starting or status.is_draining)

    def _holder(self, lock: Document | None) -> Holder | None:
        pid = (lock or {}).get("pid")
        if found := holder.find(pid, f"{self.state_dir}/{MASTER_LOCK}") if is_int(pid, 1) else None:
            self.require_ours(found)
        return found

    def _send(self, command: str, instance: str, wait: float) -> control.Sent:
        may_join = bool(wait) and command == "terminate"
        deadline = time.monotonic() + wait
        while True:
            try:
                with open_state(self.state_dir) as state:
                    return control.send(state, command, instance, may_join=may_join)
            except (ControlPending, StateBusy) as error:
                if time.monotonic() >= deadline:
                    raise
                self.reporter.waiting(error.message)
            time.sleep(_PAUSE)

    def _remaining(self, sent: control.Sent, drain: Drain) -> str | None:
        try:
            with open_state(self.state_dir) as state:
                remaining = control.remaining(state, sent, drain)
            if sent.command == "pause" and not remaining and self.temporary.lock() is not None:
                return "the temporary master of `restart --overlap` is still running jobs"
            return remaining
        except StateBusy as error:
            return error.message
        except NoStatus:
            # systemd removes a RuntimeDirectory when its service has stopped.
            if sent.command == "terminate":
                return None
            raise


def attempts(seconds: float) -> Iterator[bool]:
    """Yield at least once, and say whether it is the last time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield False
        time.sleep(_PAUSE)
    yield True
