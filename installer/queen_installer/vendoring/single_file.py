"""The text of the one-file launcher. It is plain source, so what you read is what runs."""

from __future__ import annotations

import os
import pkgutil
from functools import cache
from typing import NamedTuple

from queen_app.record import Record, as_source, record_in

MARK = "# The launcher of queen-supervisor, written by `queen vendor`."
DEFAULT_PYTHON = "/usr/bin/python3"
OLDEST_PYTHON = "3.9"

_NAMED = "# Its Python was named with --python, so an install keeps it.\n"
_HEAD = """\
# It checks the installed engine, then becomes it. Do not edit: an install writes it again.
# From queen-supervisor-installer, under the MIT licence. To review it, begin at run(), at the end.
from __future__ import annotations

import sys

# What the install decided. A path may be relative to the app, and a variable outranks each.
"""


class Choices(NamedTuple):
    """All in which two launchers of one version differ."""

    record: Record
    python: str = DEFAULT_PYTHON
    is_named: bool = False  # by the user, and not found by an install


def build(choices: Choices) -> bytes:
    top = f"#!{choices.python} -IS\n{MARK}\n{_NAMED if choices.is_named else ''}"
    return os.fsencode(top) + f"{_HEAD}{as_source(choices.record)}\n{_code()}".encode()


def choices_in(launcher: bytes) -> Choices:
    python, record = os.fsdecode(launcher.partition(b" ")[0][2:]), record_in(launcher)
    # Launchers had no record for as long as only the user could change their Python.
    is_named = python != DEFAULT_PYTHON if record is None else _NAMED.encode() in launcher
    return Choices(record or {}, python, is_named)


@cache
def _code() -> str:
    """Return all that follows the record. tests/tools/bundle.py writes it from our modules."""
    code = pkgutil.get_data(__name__, "launcher.py.template") or b""
    return code.decode().replace("\r\n", "\n")
