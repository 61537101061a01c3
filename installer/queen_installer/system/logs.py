"""The end of a log file."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_host.files import open_regular
from queen_manifests import limits

_TAIL = 64 * limits.KIB


def last_lines(path: str, since: float, count: int | None = 10) -> list[str]:
    """Return nothing for a log that cannot be read, or that was last written before `since`."""
    with suppress(OSError), open_regular(path) as file:
        if (status := os.fstat(file.fileno())).st_mtime >= since:
            file.seek(max(status.st_size - _TAIL, 0))
            return file.read(_TAIL).decode(errors="replace").splitlines()[-(count or 0) :]
    return []
