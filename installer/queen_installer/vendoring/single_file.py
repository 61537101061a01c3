"""The text of the one-file launcher. It is plain source, so what you read is what runs."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

from queen_app.record import Record, as_source, record_in
from queen_installer.vendoring.bundle import bundle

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
_IMPORTS = """
try:
    if sys.version_info < (3, 9):
        raise ImportError("it is Python %d.%d, which is too old" % sys.version_info[:2])
{imports}
except ImportError as error:
    sys.stderr.write(
        f"queen-supervisor: cannot run with {{sys.executable}}: {{error}} [unavailable.python]\\n"
        "hint: Install a complete Python 3.9 or newer (on Debian, python3 and not only "
        "python3-minimal), and name it with `queen vendor --python PATH`.\\n"
    )
    sys.exit(69)

{module_names} = sys.modules[__name__]  # All of the modules below are in this one file.
Code = str  # docs/errors.md lists them.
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
    code = bundle("queen_launcher.main", "run")
    imports = "\n".join(f"    {line}" for line in code.imports)
    head = _IMPORTS.format(imports=imports, module_names=" = ".join(code.module_names))
    return f"{head}{code.text}\n\nrun(RECORDED)\n"
