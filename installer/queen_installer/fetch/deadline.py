"""How long one download may take, with all of its retries.

A socket times each read, so a server that trickled its headers or its body would never time out.
A signal ends the download wherever it is waiting.
"""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Patience(NamedTuple):
    """A download has `seconds` to end. Each `renewed_by` bytes give it that time afresh."""

    seconds: float
    renewed_by: int | None = None


# About 4 kB/s. Each file has a size limit, so its renewals come to an end.
DEFAULT_PATIENCE = Patience(120, renewed_by=512 * 1024)


class Expired(BaseException):
    """Raised by the timer. Not an Exception, so that no library takes it for one of its own."""


class Deadline:
    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._arrived = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        previous = signal.signal(signal.SIGALRM, _expire)
        try:
            self._set()
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    def credit(self, size: int) -> None:
        self._arrived += size
        if self._patience.renewed_by and self._arrived >= self._patience.renewed_by:
            self._arrived = 0
            self._set()

    def seconds_left(self) -> float:
        return signal.getitimer(signal.ITIMER_REAL)[0]

    def _set(self) -> None:
        # It repeats, because Python drops an exception that is raised inside a finalizer.
        signal.setitimer(signal.ITIMER_REAL, self._patience.seconds, 1)


def _expire(*_: object) -> None:
    raise Expired
