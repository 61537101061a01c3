"""Paths with their symlinks: who made those, and how the shell would write them."""

from __future__ import annotations

import os
from pathlib import PurePath

MOST_LINKS = 40


def link_owners(path: str) -> set[int]:
    """Return who made each symlink on the way, and so who has chosen where the path ends."""
    owners: list[int] = []
    here, ahead = "/", [*reversed(PurePath(os.getcwd() if path[:1] != "/" else "", path).parts)]
    while ahead and len(owners) <= MOST_LINKS:
        step = os.path.normpath(os.path.join(here, ahead.pop()))
        if os.path.islink(step):
            owners.append(os.lstat(step).st_uid)
            ahead += reversed(PurePath(os.readlink(step)).parts)
        else:
            here = step
    return set(owners)


def unresolved(path: str) -> str:
    """Make a path absolute as the shell sees it: getcwd() would resolve `current`."""
    logical = os.path.normpath(os.path.join(os.environ.get("PWD", ""), path))
    if os.path.isabs(logical) and os.path.realpath(logical) == os.path.realpath(path):
        return logical
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)
