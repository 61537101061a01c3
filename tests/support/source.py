"""This project's source, as a user would clone it."""

import shutil
import subprocess
import sys

from support import needs
from support.needs import PROJECT


def copy_of_the_source(folder):
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "tests")
    return shutil.copytree(PROJECT, folder / "source", ignore=unwanted)


def make_dist(folder, source=PROJECT):
    """Run `make dist` with the hatchling that is here, so that it needs no registry."""
    make = (needs.program("make"), "-C", source, f"BUILDER={sys.executable}")
    subprocess.run([*make, "dist", f"DIST={folder}"], check=True, stdout=subprocess.DEVNULL)
    return folder


def commit_all(app, folder):
    """Commit a folder's files, making it a repository if it is none. Return the commit."""
    author = ("-c", "user.name=test", "-c", "user.email=test@example.test")
    git = (needs.program("git"), "-C", folder, *author)
    for command in (["init"], ["add", "."], ["commit", "--message", "Test"]):
        app.run(*git, *command).ok()
    return app.run(*git, "rev-parse", "HEAD").out.strip()
