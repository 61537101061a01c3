"""This user's own folders, for the trust root and the download cache."""

from __future__ import annotations

import os
from typing import Literal

NAME = "queen-supervisor-installer"


def own_folder(kind: Literal["data", "cache"]) -> str | None:
    """Return None if the user has no home of their own."""
    import platformdirs  # An unchanged install under a lock needs neither folder.

    try:
        path = (platformdirs.user_data_dir if kind == "data" else platformdirs.user_cache_dir)(NAME)
    except RuntimeError:
        return None
    # Under `sudo -E`, the home is someone else's: not to be believed, and not to be littered.
    home = os.path.dirname(path)
    while home and not os.path.exists(home):
        home = os.path.dirname(home)
    # A HOME that is not there, such as /nonexistent, is not ours to create.
    is_there = not path.startswith(os.path.expanduser("~/")) or os.path.isdir(
        os.path.expanduser("~")
    )
    is_ours = os.path.isabs(path) and os.stat(home).st_uid in (0, os.geteuid())
    return path if is_ours and (is_there or kind == "data") else None
