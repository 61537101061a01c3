"""What a run of checks found. A check that fails does not stop the next."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from queen_manifests.codes import Code
from queen_manifests.errors import QueenError


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "problem", "skipped"]
    message: str
    code: Code | None = None
    fix: str | None = None


class Findings:
    def __init__(self) -> None:
        self._by_message: dict[str, Finding] = {}

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._by_message.values())

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self if finding.status == "problem"]

    def ok(self, check: str, message: str) -> None:
        """Say so, unless this check has found a problem."""
        if all(problem.check != check for problem in self.problems):
            self._add(Finding(check, "ok", message))

    def skipped(self, check: str, message: str) -> None:
        self._add(Finding(check, "skipped", message))

    def problem(self, check: str, code: Code, message: str, fix: str) -> None:
        self._add(Finding(check, "problem", message, code, fix))

    @contextmanager
    def checking(self, check: str) -> Iterator[None]:
        """Turn a refusal by the installer's or launcher's own code into a problem."""
        try:
            yield
        except QueenError as error:
            self.problem(check, error.code, error.message, error.hint)
        except OSError as error:
            message = f"cannot use {error.filename}: {error.strerror}"
            self.problem(check, "filesystem.io", message, "Let the service's user reach it.")

    def _add(self, finding: Finding) -> None:
        self._by_message.setdefault(finding.message, finding)  # One cause can fail two checks.
