"""One file, over as many requests as its time allows."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from queen_installer.fetch.answer import Answer
from queen_installer.fetch.content import may_be_cut
from queen_installer.fetch.deadline import Deadline, Expired, Patience
from queen_installer.fetch.faults import Retryable, Stalled
from queen_installer.fetch.https import Client
from queen_installer.fetch.location import Url
from queen_installer.fetch.resuming import RANGE_STATUSES, Edition
from queen_installer.system import verbose
from queen_installer.system.inputs import MAX_SECONDS
from queen_manifests.errors import TemporaryError, WrongArchive

T = TypeVar("T")

STALL_SECONDS = 30
QUIET_SECONDS = 3  # of trouble, before the user is told
FIRST_PAUSE, USUAL_PAUSE, LONGEST_PAUSE = 0.25, 2, 30
# Bytes that come again still count as progress, but not for ever.
MAX_PASSES = 3


class _StartOver(Exception):
    """Thrown through the consumer, whose bytes so far are of no use."""


class Download:
    def __init__(
        self, client: Client, url: Url, patience: Patience, warn: Callable[[str], None]
    ) -> None:
        self._client, self._url, self._patience, self._warn = client, url, patience, warn
        self._deadline = Deadline(patience)
        self.edition = Edition()
        self._offset = self._furthest = self._all_passes = 0
        self._may_be_damaged = False
        self._doubted: set[int] = set()  # the length of each copy that was asked for again
        self._fault = ""  # the last one, unless the download has got further since
        self._stall_seconds = min(STALL_SECONDS, patience.seconds / 3)
        self._advanced_at, self._has_warned = time.monotonic(), False

    def run(self, consume: Callable[[Iterator[bytes], int | None], T]) -> T:
        try:
            with self._deadline.running():
                return self._deliver(consume)
        except Expired:
            raise self._failure() from None
        finally:
            self._client.close_answer()

    def read_json(self, collect: Callable[[Iterator[bytes], int | None], bytes]) -> bytes:
        """As `run`, but ask again for a copy that has no stated length and may have been cut."""

        def whole(chunks: Iterator[bytes], size: int | None) -> bytes:
            data = collect(chunks, size)
            if not self._answer.is_framed and may_be_cut(data, self._offset in self._doubted):
                raise Retryable("the file seems to have been cut short")
            return data

        return self.run(whole)

    def _deliver(self, consume: Callable[[Iterator[bytes], int | None], T]) -> T:
        self._ask()
        while True:
            try:
                return consume(self._chunks(), self.edition.size)
            except _StartOver:
                verbose.say("the download cannot be resumed, and starts again")
            except Retryable as fault:
                self._start_again(str(fault))
            except WrongArchive:
                # If the transfer may be at fault, we blame the file only once two copies of the
                # same length have been wrong.
                if not self._may_be_damaged or self._offset in self._doubted:
                    raise
                self._start_again("the file seems to have been cut short or changed midway")

    def _start_again(self, reason: str) -> None:
        self._doubted.add(self._offset)
        self._pause(Retryable(reason))
        self._offset = 0
        self._ask()

    def _chunks(self) -> Iterator[bytes]:
        while True:
            try:
                for chunk in self._answer.body:
                    self._count(len(chunk))
                    yield chunk
                if self._offset >= (self.edition.size or 0):
                    return
                raise Retryable("the server sent only a part of the file")
            except Retryable as fault:
                self._pause(fault)
            self._ask()
            if self._answer.status != 206:
                raise _StartOver

    def _ask(self) -> None:
        """Open an answer that carries on from the offset, or else one from the start."""
        while True:
            try:
                headers = self.edition.request_from(self._offset)
                self._answer: Answer = self._client.get(self._url, headers, self._stall_seconds)
                if not (self._offset and self._answer.status in RANGE_STATUSES):
                    self._answer.require_ok()
                    self.edition, self._offset = Edition.of(self._answer), 0
                    self._may_be_damaged = not self._answer.is_framed
                    return
                if edition := self.edition.continued_by(self._answer, self._offset):
                    verbose.say(f"the download resumes at byte {self._offset}")
                    self.edition, self._may_be_damaged = edition, True
                    return
                self._offset = 0
            except Retryable as fault:
                self._pause(fault)

    def _count(self, size: int) -> None:
        self._offset += size
        self._all_passes += size
        if self._offset > self._furthest:
            self._furthest, self._fault, self._advanced_at = self._offset, "", time.monotonic()
        if self._all_passes <= MAX_PASSES * self._furthest:
            self._deadline.credit(size)

    def _pause(self, fault: Retryable) -> None:
        self._fault = str(fault)
        self._client.disconnect()
        if (spare := self._deadline.seconds_left() - fault.wait) <= 0:
            raise self._wait_too_long(fault.wait) if fault.wait else self._failure() from None
        trouble = time.monotonic() - self._advanced_at
        pause = fault.wait + _jitter(trouble, spare)
        if isinstance(fault, Stalled):
            # That was pause enough. Wait longer now: a mirror may be fetching the file itself.
            pause, self._stall_seconds = 0, min(2 * self._stall_seconds, self._patience.seconds)
        verbose.say(f"{fault}; trying again in {pause:.1f} s")
        if not self._has_warned and trouble + pause > QUIET_SECONDS:
            self._has_warned = True
            self._warn(f"cannot download {self._url} yet: {fault}. Still trying.")
        time.sleep(pause)

    def _wait_too_long(self, wait: float) -> TemporaryError:
        hint = "Try again after that time."
        if (enough := wait + self._patience.seconds) <= MAX_SECONDS:
            hint += f" To wait for it in this command, use --timeout {math.ceil(enough)}."
        return TemporaryError(
            "temporary.network",
            f"cannot download {self._url} now: {self._fault}, which is longer than the "
            f"{math.floor(self._deadline.seconds_left())} s left before the timeout",
            hint,
        )

    def _failure(self) -> TemporaryError:
        seconds, renewed_by = self._patience
        size = "" if self.edition.size is None else f" of {self.edition.size}"
        got = f" (got {self._furthest}{size} bytes)" if self._furthest else ""
        if self._fault:
            return TemporaryError(
                "temporary.network",
                f"cannot download {self._url} within {seconds:g} s: {self._fault}{got}",
                "Check the server, the proxy and the network, and try again. To wait longer, "
                "add --timeout SECONDS.",
            )
        why = f"within {seconds:g} s"
        if renewed_by:
            why = f"because less than {renewed_by // 1024} KiB arrived in {seconds:g} s"
        return TemporaryError(
            "temporary.timeout",
            f"cannot download {self._url} {why}{got}",
            "Try again, or allow longer with --timeout SECONDS.",
        )


def _jitter(trouble: float, spare: float) -> float:
    """Return any time at all up to a limit that grows with the trouble, so that a crowd spreads.

    A limit that kept doubling would leave the last hosts asleep beside a server that is free again.
    """
    limit = min(max(USUAL_PAUSE, trouble / 10), LONGEST_PAUSE)
    return random.uniform(0, min(FIRST_PAUSE + min(trouble, spare), limit))
