"""The text of the one-file launcher. It is plain source, so what you read is what runs."""

from __future__ import annotations

import os
from typing import NamedTuple

from queen_app.record import Record, as_source, record_in
from queen_installer.system import templates

MARK = "# The launcher of queen-supervisor, written by `queen vendor`."
DEFAULT_PYTHON = "/usr/bin/python3"
OLDEST_PYTHON = "3.9"

_NAMED = "# Its Python was named with --python, so an install keeps it.\n"


class Choices(NamedTuple):
    """All in which two launchers of one version differ."""

    record: Record
    python: str = DEFAULT_PYTHON
    is_named: bool = False  # by the user, and not found by an install


def build(choices: Choices) -> bytes:
    """Fill in the code that tests/tools/bundle.py has put together from our modules."""
    code = templates.read(templates.LAUNCHER).encode()
    top = f"#!{choices.python} -IS\n{MARK}\n{_NAMED if choices.is_named else ''}"
    return os.fsencode(top) + code.replace(b"RECORDED = {}", as_source(choices.record).encode(), 1)


def choices_in(launcher: bytes) -> Choices:
    python, record = os.fsdecode(launcher.partition(b" ")[0][2:]), record_in(launcher)
    # Launchers had no record for as long as only the user could change their Python.
    is_named = python != DEFAULT_PYTHON if record is None else _NAMED.encode() in launcher
    return Choices(record or {}, python, is_named)
