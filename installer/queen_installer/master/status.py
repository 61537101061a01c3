"""`status.json`, and whether the master that it describes is live."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import NamedTuple, TypeGuard

from queen_installer.master.directory import MASTER_LOCK, STATUS
from queen_installer.master.errors import StateBusy
from queen_installer.master.holder import holds
from queen_installer.master.state import Held, State, missing
from queen_manifests.documents import Document

SCHEMA = "queen.supervisor.status/v1"
CLOCK_SKEW = 5
# How long a probe waits for control.lock before it looks for another proof.
_SHORT_WAIT = 0.25
_WITH_NO_CONFIGURATION: Document = {"heartbeat_timeout": 60, "control_ttl": 3600}


class Status(NamedTuple):
    document: Document
    # What the holder of supervisor.lock wrote in it, if anyone holds it.
    master: Document | None
    now: int
    # Differs with each status that the master writes, though their content may not.
    beat: object = None
    written_at: float = 0

    @property
    def lock_held(self) -> bool:
        return self.master is not None

    @property
    def live(self) -> bool:
        return self.why_not_live() is None

    @property
    def is_draining(self) -> bool:
        """The master writes no heartbeat while it drains, but it holds its lock to the end."""
        is_held = self.master is not None and self.master.get("instance_id") == self.instance_id
        return is_held and self.document.get("state") in ("terminating", "stopped")

    @property
    def instance_id(self) -> object:
        return self.document.get("instance_id")

    @property
    def state(self) -> object:
        state = self.document.get("state")
        return "stale" if state in ("running", "paused") and not self.live else state

    @property
    def is_starting(self) -> bool:
        """A new master holds the lock, and the status is still its predecessor's."""
        is_newer = self.master is not None and self.master.get("instance_id") != self.instance_id
        return is_newer or (self.lock_held and self.document.get("state") == "starting")

    @property
    def configuration(self) -> Document:
        found = self.document.get("configuration")
        return found if isinstance(found, dict) else {}

    @property
    def control_ttl(self) -> int | None:
        return self._seconds("control_ttl", 30)

    def _seconds(self, key: str, low: int) -> int | None:
        configuration = self.document.get("configuration", _WITH_NO_CONFIGURATION)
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
        if self.is_draining:
            return "it is stopping, once its workers have finished their jobs"
        if state == "stopped":
            return "it has stopped"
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
        if not is_int(updated, 1) or updated > self.now + CLOCK_SKEW:
            return "its heartbeat is invalid or in the future"
        if self.now - updated > heartbeat_timeout:
            return f"its heartbeat is {self.now - updated} s old, over {heartbeat_timeout} s"
        return None


def is_int(value: object, low: int) -> TypeGuard[int]:
    return type(value) is int and value >= low


def last_status(state: State) -> Status:
    """Return the last status that was written, as if nobody held the lock."""
    found = state.read_with_status(STATUS)
    if found is None:
        raise missing(f"{state.path}/{STATUS}")
    document, file = found
    return Status(document, None, int(time.time()), (file.st_ino, file.st_mtime_ns), file.st_mtime)


def observe(state: State) -> Status:
    # Read before the lock is taken, as taking it may create control.lock.
    status = last_status(state)
    if not state.has(MASTER_LOCK):
        return status
    with suppress(StateBusy), state.control_lock(_SHORT_WAIT) as held:
        return observe_held(held)
    # Without control.lock, we must not test the master's lock. The kernel can say who holds it.
    pid = status.document.get("pid")
    if is_int(pid, 1) and holds(pid, os.lstat(MASTER_LOCK, dir_fd=state.fd)):
        return status._replace(master=state.read(MASTER_LOCK))
    with state.control_lock() as held:
        return observe_held(held)


def observe_held(held: Held) -> Status:
    return last_status(held.state)._replace(master=held.master())
