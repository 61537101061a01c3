"""`status.json`, and whether the master that it describes is live."""

from __future__ import annotations

import time
from typing import NamedTuple, TypeGuard

from queen_installer.master.state import MASTER_LOCK, STATUS, Held, State, missing
from queen_manifests.documents import Document

SCHEMA = "queen.supervisor.status/v1"
CLOCK_SKEW = 5
_WITH_NO_CONFIGURATION: Document = {"heartbeat_timeout": 60, "control_ttl": 3600}


class Status(NamedTuple):
    document: Document
    # What the holder of supervisor.lock wrote in it, if anyone holds it.
    master: Document | None
    now: int

    @property
    def lock_held(self) -> bool:
        return self.master is not None

    @property
    def live(self) -> bool:
        return self.why_not_live() is None

    @property
    def instance_id(self) -> object:
        return self.document.get("instance_id")

    @property
    def state(self) -> object:
        state = self.document.get("state")
        return "stale" if state in ("running", "paused") and not self.live else state

    @property
    def control_ttl(self) -> int | None:
        return self._seconds("control_ttl", 30)

    def _seconds(self, key: str, low: int) -> int | None:
        configuration = self.document.get("configuration")
        if configuration is None:
            configuration = _WITH_NO_CONFIGURATION
        value = configuration.get(key) if isinstance(configuration, dict) else None
        return value if is_int(value, low) and value <= 86_400 else None

    def why_not_live(self) -> str | None:
        get = self.document.get
        pid, updated, state = get("pid"), get("updated_at_epoch"), get("state")
        heartbeat_timeout = self._seconds("heartbeat_timeout", 1)
        if get("schema") != SCHEMA:
            return f"the status is not {SCHEMA}"
        if not (isinstance(self.instance_id, str) and self.instance_id and is_int(pid, 1)):
            return "the status has no valid instance_id and pid"
        if heartbeat_timeout is None or self.control_ttl is None:
            return "the status has no valid heartbeat_timeout and control_ttl"
        if state not in ("running", "paused"):
            return "its state is neither running nor paused"
        if get("paused") is not (state == "paused") or get("stopping") is not False:
            return "it is stopping, or its state disagrees with `paused`"
        if self.master is None:
            return f"no process holds {MASTER_LOCK}"
        holder = self.master.get("pid")
        if not is_int(holder, 1) or (holder, self.master.get("instance_id")) != (
            pid,
            self.instance_id,
        ):
            return f"another instance holds {MASTER_LOCK}"
        if not is_int(updated, 0) or updated > self.now + CLOCK_SKEW:
            return "its heartbeat is invalid or in the future"
        if self.now - updated > heartbeat_timeout:
            return f"its heartbeat is {self.now - updated} s old, over {heartbeat_timeout} s"
        return None


def is_int(value: object, low: int) -> TypeGuard[int]:
    return type(value) is int and value >= low


def last_document(state: State) -> Document:
    document = state.read(STATUS)
    if document is None:
        raise missing(f"{state.path}/{STATUS}")
    return document


def observe(state: State) -> Status:
    # Checked before the lock is taken, as taking it may create control.lock.
    document = last_document(state)
    if not state.has(MASTER_LOCK):
        return Status(document, None, int(time.time()))
    with state.control_lock() as held:
        return observe_held(held)


def observe_held(held: Held) -> Status:
    return Status(last_document(held.state), held.master(), int(time.time()))
