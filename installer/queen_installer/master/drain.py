"""Watch a master's workers finish their jobs.

A master that is stopping writes no status until they have all gone, and logs nothing when it kills
them at `shutdown_grace`. Only their PIDs tell which pool it waits for, and whether one was cut.
"""

from __future__ import annotations

import os
import time

from queen_installer.master.health import Health
from queen_installer.master.status import Status, is_int

# Our last look at a worker is a little before its end.
_SLACK = 0.5


class Drain:
    def __init__(self, instance: str, *, sees_processes: bool) -> None:
        self._instance, self._sees_processes = instance, sees_processes
        self._last: Status | None = None
        self._busy: list[str] = []
        self._busy_at = 0.0
        self._has_begun = self._saw_them_end = False
        # By our own clock, as is `_busy_at`: the host's may be set during a drain.
        self._kill_at: float | None = None

    def take(self, status: Status) -> None:
        if status.instance_id != self._instance:
            return
        self._last, grace = status, status.configuration.get("shutdown_grace")
        has_begun = status.is_draining or status.state == "paused"
        if has_begun and not self._has_begun and is_int(grace, 0):
            self._has_begun, age = True, time.time() - status.written_at
            if -_SLACK < age < grace + _SLACK:  # Or the clock has been set since.
                self._kill_at = time.monotonic() - age + grace
        pools = Health(status, {}).pools if status.lock_held else []
        if busy := [pool.name for pool in pools if any(map(self._is_there, pool.all_pids))]:
            self._busy, self._busy_at = busy, time.monotonic()
        if status.lock_held:
            self._saw_them_end = not busy

    def waiting_for(self) -> str:
        if time.monotonic() - self._busy_at > _SLACK:
            return "the master is stopping"
        return f"the workers of {', '.join(self._busy)} are still finishing their jobs"

    def harm(self) -> str | None:
        """Once the master has gone, say which workers may not have finished their jobs."""
        status, pools = self._last, ", ".join(self._busy)
        again = "A job that was cut short will run again once its retry_after has passed"
        if status and self._kill_at and self._busy_at > self._kill_at - _SLACK:
            return (
                f"workers of {pools} were killed, because they were still running after "
                f"shutdown_grace, which is {status.configuration['shutdown_grace']} s. {again}. "
                "Raise shutdown_grace in config/queen.php above the $timeout of your longest job."
            )
        has_died = status and not status.lock_held and status.document.get("state") != "stopped"
        if has_died and not self._saw_them_end and time.monotonic() - self._busy_at < 2 * _SLACK:
            return (
                f"the master ended together with the workers of {pools}, and recorded no clean "
                f"stop. Either it was killed, and they died with it, or its disk is full. {again}. "
                "The service's log may say which."
            )
        return None

    def _is_there(self, pid: int) -> bool:
        return not self._sees_processes or os.path.exists(f"/proc/{pid}")
