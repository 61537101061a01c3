"""What a test needs of the machine. Without it the test skips, and says why."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared"
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
# Two users that need no passwd entry.
WORKER, STRANGER = 54321, 54322
# `make quick` has the tests behave as on a machine with no root, and no program but these.
QUICK_PROGRAMS = ("cc", "git")
quick = False


def _more_than_quick(what):
    if quick:
        pytest.skip(f"needs {what}, which `make quick` leaves out")


def program(name):
    if name not in QUICK_PROGRAMS:
        _more_than_quick(name)
    return shutil.which(name, path=SEARCH_PATH) or pytest.skip(f"needs {name}")


def shared(name):
    """Return test data of other projects, which is kept beside the repository and not in it."""
    return SHARED / name if (SHARED / name).exists() else pytest.skip(f"needs ../shared/{name}")


def is_excused(reason):
    """No script can install that data, or a shallow clone's history. So --no-skips allows both."""
    return ("shared" in reason and not SHARED.exists()) or "this repository's commit" in reason


def linux():
    if sys.platform != "linux":
        pytest.skip("needs Linux")


def root():
    linux()
    _more_than_quick("root")
    if os.geteuid() != 0:
        pytest.skip("needs root")


def namespaces():
    root()
    if not _runs((program("unshare"), "--mount", "--net", "--pid", "--fork", "true")):
        pytest.skip("needs to create namespaces")


def python(version):
    """Return a Python of this version that any user can run."""
    _more_than_quick(f"python{version}")
    for folder in ("/usr/bin", *SEARCH_PATH.split(":")):
        found = shutil.which(f"python{version}", path=folder)
        if found and _runs((found, "-IS", "-c", "import json"), as_worker=os.geteuid() == 0):
            return found
    return pytest.skip(f"needs a python{version} that every user can run")


def commands_for_other_users():
    root()
    if not _runs((sys.executable, "-I", "-c", "import queen_installer.cli.main"), as_worker=True):
        pytest.skip("needs this package and its Python to be readable by other users")


@functools.cache
def _runs(command, as_worker=False):
    user = {"user": WORKER, "group": WORKER, "extra_groups": []} if as_worker else {}
    try:
        return subprocess.run(command, capture_output=True, cwd="/", **user).returncode == 0
    except OSError:
        return False


def in_full(*values):
    """Return values of a test's argument that only --full tries."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]
