"""What Queen's own code wrote and printed, read from beside the project."""

import json
import os
import pwd
import subprocess

import pytest

from support import needs

FOLDER = needs.PROJECT.parent / "shared/queen-recordings"


def path(name):
    return FOLDER / name if FOLDER.is_dir() else pytest.skip("needs ../shared/queen-recordings")


def load(name):
    return json.loads(path(name).read_text())


def cases(name):
    """Return a recording's cases as parameters, or one that skips."""
    if not FOLDER.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip("needs ../shared/queen-recordings"))]
    return [pytest.param(case, id=case["case"]) for case in load(name)]


def make_state_directory(case, work):
    """Build a recorded case in `work`. Return its path as written, and the master's user."""
    needs.root()
    subprocess.run(["sh", "-ec", case["setup"]], cwd=work, check=True)
    return case["state_directory"].replace(case["cwd"], os.fspath(work)), pwd.getpwnam(case["user"])
