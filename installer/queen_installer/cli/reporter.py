"""Print what a long operation says, and show what it is waiting for."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from queen_installer.cli.output import as_typed, say, warn
from queen_installer.system.reporter import Reporter
from queen_manifests.errors import printable

# With no terminal, as in a deploy's log, a wait says so after this long, and then now and then.
_FIRST_SECONDS, _NEXT_SECONDS = 10, 30


@contextmanager
def reporting(*, steps: bool = True, on_stderr: bool = False) -> Iterator[Reporter]:
    """Notes always go to stderr. Steps and waits go where `on_stderr` says, if they are wanted."""
    progress = _Progress(steps, on_stderr)

    def step(text: str) -> None:
        progress.begin()
        if steps:
            say("", as_typed(text), err=on_stderr)

    def note(text: str) -> None:
        progress.clear()
        warn(text)

    def show(definition: str) -> None:
        click.echo(definition, nl=False, err=_is_json())

    try:
        yield Reporter(step, note, progress.waiting, show)
    finally:
        progress.clear()


class _Progress:
    """On a terminal it is one line, which is written over as the wait goes on."""

    def __init__(self, is_logged: bool, on_stderr: bool) -> None:
        self._is_logged, self._on_stderr, self._shown = is_logged, on_stderr, ""
        self.begin()

    def begin(self) -> None:
        self.clear()
        self._started, self._due = time.monotonic(), _FIRST_SECONDS

    def waiting(self, text: str) -> None:
        waited = int(time.monotonic() - self._started)
        line = printable(f"Waiting ({waited} s): {text}")
        # Under --quiet, stdout is no terminal.
        if os.isatty(1) and os.isatty(2) and os.environ.get("TERM") != "dumb":
            if waited and line != self._shown:
                self._shown, width = line, os.get_terminal_size(2).columns or 80
                os.write(2, f"\r\x1b[K{line[: width - 1]}".encode())
        elif self._is_logged and waited >= self._due:
            self._due = waited + _NEXT_SECONDS
            say("", f"{line}.", err=self._on_stderr)

    def clear(self) -> None:
        if self._shown:
            self._shown = ""
            os.write(2, b"\r\x1b[K")


def _is_json() -> bool:
    return bool(click.get_current_context().params.get("as_json"))
