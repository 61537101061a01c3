"""The files that this program fills in. Each is read once, so root can read it before the gate."""

from __future__ import annotations

import pkgutil
from functools import cache

LAUNCHER = "vendoring/launcher.py.template"
EXPORT_LAUNCHER = "image/launcher.php"
DOCKERFILE = "image/Dockerfile.template"
ALL = (LAUNCHER, EXPORT_LAUNCHER, DOCKERFILE)


@cache
def read(name: str) -> str:
    """Return the same text from any checkout, even one that git gave CRLF."""
    return (pkgutil.get_data("queen_installer", name) or b"").decode().replace("\r\n", "\n")
