"""Checks and controls that wait. No lock is held, and root is itself again, between looks."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from queen_app.app import App
from queen_installer.master import control, holder
from queen_installer.master.checks import Check, Steady
from queen_installer.master.errors import (
    ControlPending,
    NoStatus,
    NotLive,
    NotReady,
    OtherApp,
    OtherInstance,
    OtherRelease,
    StateBusy,
    StateDenied,
    StateMalformed,
)
from queen_installer.master.health import Health, assess
from queen_installer.master.holder import Holder
from queen_installer.master.state import MASTER_LOCK, open_state
from queen_installer.master.status import is_int
from queen_installer.master.timing import STOP_MARGIN, from_status
from queen_manifests.errors import CheckFailed

DEFAULT_WAIT = 120.0
# A master writes its first status within this time of taking its lock.
_START_SECONDS = 5
_PAUSE = 0.05


class Seen(NamedTuple):
    health: Health
    holder: Holder | None


class Master(NamedTuple):
    """The master of one app. Every look refuses another app's."""

    state_dir: str
    app: App
    # Is told what a wait is still waiting for.
    progress: Callable[[str], None] = lambda _: None

    def look(self, instance: str | None = None) -> Seen:
        with open_state(self.state_dir) as state:
            health = assess(state)
        pid = (health.status.master or {}).get("pid")
        found = holder.find(pid, f"{self.state_dir}/{MASTER_LOCK}") if is_int(pid, 1) else None
        holder.require_same_app(found, self.state_dir, self.app)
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

    def elsewhere(self) -> list[Master]:
        """Return the app's masters that were started with another state directory."""
        here = os.path.realpath(self.state_dir)
        others = (path for path in holder.state_directories(self.app) if path != here)
        return [self._replace(state_dir=path) for path in others]

    def in_charge(self) -> Master:
        """Just after the state directory has moved, the running master is still in the old one."""
        return self if self.running() else next(iter(self.elsewhere()), self)

    def is_held(self) -> bool:
        """Ask the lock alone: a master that is starting has no status yet."""
        with suppress(NoStatus), open_state(self.state_dir) as state:
            if state.has(MASTER_LOCK):
                with state.control_lock() as held:
                    return held.master() is not None
        return False

    def inspect(self, check: Check, instance: str | None, wait: float) -> tuple[Health, str | None]:
        """Return the health that passed the check, or the last one and why it did not."""
        judge = Steady(check) if wait and (check.readiness or check.capacity) else check
        for is_last in _attempts(wait):
            try:
                health = self.look(instance).health
            except (NoStatus, StateBusy, StateMalformed, OtherInstance) as error:
                if is_last:
                    raise
                self.progress(error.message)
                continue
            if not (reason := judge.why_not(health)):
                break
            self.progress(reason)
        return health, reason

    def wait_until_ready(self, seconds: float, ignored: Collection[str] = ()) -> Health:
        """Return once a master of this very release has steady workers, or raise NotReady."""
        steady = Steady(Check(readiness=True, ignored=ignored))
        for _ in _attempts(seconds):
            try:
                health, found = self.look()
            except (OtherApp, StateDenied):
                raise
            except CheckFailed as error:  # A new master replaces what an old one left.
                self.progress(cause := error.message)
                is_live = False
                continue
            if found and health.status.live and found.release != self.app.path:
                raise OtherRelease(found.release, self.app.path)
            if not (reason := steady.why_not(health)):
                return health
            self.progress(cause := reason)
            is_live = health.status.live
            if is_live and any(pool.entry.get("restart_state") == "open" for pool in health.pools):
                raise NotReady(cause, is_live)  # The master itself has all but given up.
        raise NotReady(f"after {seconds:g} s, {cause}", is_live)

    def request(self, command: str, instance: str | None, wait: float) -> control.Sent:
        deadline = time.monotonic() + wait
        # Named now, so that waiting for the slot cannot turn the control on a fresh master.
        sent = self._send(command, str(self.look(instance).health.status.instance_id), wait)
        if not wait:
            return sent
        for _ in _attempts(deadline - time.monotonic()):
            if not (remaining := self._remaining(sent)):
                return sent
            self.progress(remaining)
        raise CheckFailed(
            "control.timeout",
            f"`{command}` has not taken full effect within {wait:g} s: {remaining}",
            "The request still stands. Look at `queen supervisor status`.",
        )

    def stop(self, wait: float | None) -> None:
        """Drain whichever master holds the directory, be it starting, live or draining."""
        for is_last in _attempts(_START_SECONDS):
            try:
                if self.is_held():
                    self.request("terminate", None, wait or self.default_wait("terminate"))
                return
            except (NotLive, NoStatus, OtherInstance, StateMalformed):
                if is_last:
                    raise

    def default_wait(self, command: str) -> float:
        """Long enough for a drain, whatever the master's grace."""
        drains = command in ("pause", "terminate")
        grace = from_status(self.state_dir).shutdown_grace if drains else None
        return max(DEFAULT_WAIT, (grace or 0) + 2 * STOP_MARGIN)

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
                self.progress(error.message)
            time.sleep(_PAUSE)

    def _remaining(self, sent: control.Sent) -> str | None:
        try:
            with open_state(self.state_dir) as state:
                return control.remaining(state, sent)
        except StateBusy as error:
            return error.message
        except NoStatus:
            # systemd removes a RuntimeDirectory when its service has stopped.
            if sent.command == "terminate":
                return None
            raise


def _attempts(seconds: float) -> Iterator[bool]:
    """Yield at least once, and say whether it is the last time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield False
        time.sleep(_PAUSE)
    yield True
