"""What a run of checks found. A check that fails does not stop the next."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from queen_installer.system import verbose
from queen_manifests.codes import Code
from queen_manifests.errors import QueenError


class Finding(NamedTuple):
    check: str
    # Only a problem fails the run. A note is a risk that stops nothing today.
    status: Literal["ok", "problem", "note", "not_proved", "skipped"]
    message: str
    code: Code | None = None
    fix: str | None = None


class Findings:
    def __init__(self) -> None:
        self._by_message: dict[str, Finding] = {}
        self.app: str | None = None
        # It has no service yet and no master. That is no fault, but it must not look healthy.
        self.is_idle = False

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._by_message.values())

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self if finding.status == "problem"]

    def brief(self, message: str) -> str:
        """The first finding names the app, so a reader needs only the paths within it."""
        if self.app is None or "`" in message:
            return message
        return re.sub(rf"(?<![^\s(]){re.escape(self.app)}/", "", message)

    def has_problem(self, *checks: str) -> bool:
        return any(problem.check in checks for problem in self.problems)

    def ok(self, check: str, message: str) -> None:
        """Say so, unless this check has found a problem."""
        if not self.has_problem(check):
            self._add(Finding(check, "ok", message))

    def skipped(self, check: str, message: str) -> None:
        """There is nothing to check."""
        self._add(Finding(check, "skipped", message))

    def not_proved(self, check: str, message: str, fix: str | None = None) -> None:
        """There is, but it cannot be done from here."""
        self._add(Finding(check, "not_proved", message, None, fix))

    def note(self, check: str, message: str, fix: str) -> None:
        self._add(Finding(check, "note", message, None, fix))

    def problem(self, check: str, code: Code, message: str, fix: str) -> None:
        self._add(Finding(check, "problem", message, code, fix))

    def refused(self, check: str, error: QueenError) -> None:
        self.problem(check, error.code, error.message, error.hint)

    @contextmanager
    def checking(self, check: str) -> Iterator[None]:
        """Turn a refusal by the installer's or launcher's own code into a problem."""
        verbose.say(f"check: {check}")
        try:
            yield
        except QueenError as error:
            self.refused(check, error)
        except OSError as error:
            message = f"cannot use {error.filename}: {error.strerror}"
            self.problem(check, "filesystem.io", message, "Run this with sudo, to see further.")

    def _add(self, finding: Finding) -> None:
        self._by_message.setdefault(finding.message, finding)  # One cause can fail two checks.
