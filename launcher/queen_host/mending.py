"""What to do about a tree that others can write. We never repair permissions ourselves."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from queen_host.ownership import shell_word
from queen_manifests.errors import FileSystemError


def tree_hint(top: str) -> str:
    """Never a chmod of a folder such as /opt or /tmp."""
    with suppress(OSError):
        if all(re.fullmatch(r"\.install\.lock|\d+\.\d+\.\d+", name) for name in os.listdir(top)):
            return (
                f"Run `chmod -R go-w,ug-s {shell_word(top)}`. If your deploy script has a line "
                "such as chmod -R 775 on the whole app, limit it to the folders that Laravel "
                "writes. If this mount ignores modes, install on a local disk instead."
            )
    return f"Let only its owner write it. If others need {top}, use a folder of its own instead."


def ignores_modes(path: str) -> FileSystemError:
    return FileSystemError(
        "filesystem.no_modes",
        f"{path} is on a mount that ignores file modes, so other users can change it",
        "Set QUEEN_SUPERVISOR_INSTALL_PATH to a folder on one of this host's own disks.",
    )
