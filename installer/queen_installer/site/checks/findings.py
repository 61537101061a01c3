"""What a run of checks found."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, cast, get_args

from queen_installer.disk.files import refusal
from queen_installer.system import verbose
from queen_installer.system.paths import absolute
from queen_manifests.codes import Code
from queen_manifests.documents import Document, as_object, field, optional_text
from queen_manifests.errors import QueenError

# Only a problem fails the run. A note is a risk that stops nothing today.
Status = Literal["ok", "problem", "note", "not_proved"]


class Finding(NamedTuple):
    check: str
    status: Status
    message: str
    code: Code | None = None
    fix: str | None = None


class Findings:
    def __init__(self) -> None:
        self._by_message: dict[str, Finding] = {}
        self.app: str | None = None
        self._check = ""

    @classmethod
    def parse(cls, reply: Document) -> Findings:
        """Take what `document` gave in a child, which may be hostile."""
        findings = cls()
        findings.app = optional_text(reply, "app", absolute)
        for each in (as_object(each, "a finding") for each in field(reply, "findings", list)):
            status, code = field(each, "status", str), optional_text(each, "code", str)
            if status not in get_args(Status) or code not in (None, *get_args(Code)):
                raise ValueError("a finding has an unknown status or code")
            check, message = field(each, "check", str), field(each, "message", str)
            fix = optional_text(each, "fix", str)
            findings._add(Finding(check, cast(Status, status), message, cast(Code, code), fix))
        return findings

    def document(self) -> Document:
        app = self.app if self.app and self.app.isprintable() else None
        return {"app": app, "findings": [each._asdict() for each in self]}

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

    def ok(self, message: str) -> None:
        """Say so, unless this check has found a problem."""
        if not self.has_problem(self._check):
            self._add(Finding(self._check, "ok", message))

    def not_proved(self, message: str, fix: str | None = None) -> None:
        """It cannot be checked from here."""
        self._add(Finding(self._check, "not_proved", message, None, fix))

    def note(self, message: str, fix: str | None = None) -> None:
        self._add(Finding(self._check, "note", message, None, fix))

    def problem(self, code: Code, message: str, fix: str) -> None:
        self._add(Finding(self._check, "problem", message, code, fix))

    def refused(self, error: QueenError) -> None:
        self.problem(error.code, error.message, error.hint)

    @contextmanager
    def checking(self, check: str) -> Iterator[None]:
        """Name what is found inside, and turn any refusal there into a problem."""
        verbose.say(f"check: {check}")
        self._check = check
        try:
            yield
        except QueenError as error:
            self.refused(error)
        except OSError as error:
            self.refused(refusal(error, f"cannot use {error.filename or 'a file'}"))

    def _add(self, finding: Finding) -> None:
        self._by_message.setdefault(finding.message, finding)  # One cause can fail two checks.
