"""Checks and controls that wait. No lock is held, and root is itself again, between looks."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from queen_installer.master import control
from queen_installer.master.errors import ControlPending, NoStatus, OtherInstance, StateBusy
from queen_installer.master.health import NOT_LIVE, Health, assess
from queen_installer.master.state import State, open_state
from queen_installer.master.status import observe
from queen_installer.master.timing import STOP_MARGIN, from_status
from queen_manifests.documents import Document
from queen_manifests.errors import CheckFailed, QueenError

T = TypeVar("T")

DEFAULT_WAIT = 120.0
_PAUSE = 0.1


class Check(NamedTuple):
    liveness: bool
    readiness: bool
    capacity: bool
    ignored: Collection[str]

    @property
    def is_asked(self) -> bool:
        return self.liveness or self.readiness or self.capacity

    def failures(self, health: Health) -> list[Document]:
        if self.capacity or self.readiness:
            issues = health.capacity_issues if self.capacity else health.readiness_issues
            return [issue for issue in issues if issue["code"] not in self.ignored]
        return [{"code": NOT_LIVE}] if self.liveness and not health.status.live else []


def inspect(path: str, check: Check, instance: str | None, wait: float) -> Health:
    """Return the first health that passes the check, or the last one seen."""

    def look(state: State) -> Health:
        health = assess(state)
        control.require_instance(health.status, instance)
        return health

    coming_up = (NoStatus, StateBusy, OtherInstance)
    deadline = time.monotonic() + wait
    return _poll(path, look, deadline, coming_up, lambda health: not check.failures(health))


def request(path: str, command: str, instance: str | None, wait: float) -> control.Sent:
    deadline = time.monotonic() + wait
    if instance is None:
        # Named now, so that waiting for the slot cannot turn the control on a fresh master.
        with open_state(path) as state:
            instance = str(observe(state).instance_id)
    busy = (ControlPending, StateBusy)
    sent = _poll(path, lambda state: control.send(state, command, instance), deadline, busy)
    if wait and not _wait_for_effect(path, sent, deadline):
        raise CheckFailed(
            "control.timeout",
            f"`{command}` was sent, but has not taken effect within {wait:g} s",
            "It still stands. Look at `queen supervisor status`.",
        )
    return sent


def _wait_for_effect(path: str, sent: control.Sent, deadline: float) -> bool:
    try:
        return _poll(path, lambda s: control.has_taken_effect(s, sent), deadline, (StateBusy,))
    except NoStatus:
        # systemd removes a RuntimeDirectory when its service has stopped.
        if sent.command == "terminate":
            return True
        raise


def default_wait(path: str, command: str) -> float:
    """Long enough for a drain, whatever the master's grace."""
    grace = from_status(path).shutdown_grace if command == "terminate" else None
    return max(DEFAULT_WAIT, (grace or 0) + 2 * STOP_MARGIN)


def _poll(
    path: str,
    step: Callable[[State], T],
    deadline: float,
    retryable: tuple[type[QueenError], ...],
    is_done: Callable[[T], bool] = bool,
) -> T:
    while True:
        is_last = time.monotonic() >= deadline
        try:
            with open_state(path) as state:
                result = step(state)
            if is_last or is_done(result):
                return result
        except retryable:
            if is_last:
                raise
        time.sleep(_PAUSE)
