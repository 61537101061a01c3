"""Which of Queen's targets this host is."""

import os
import sys

from queen_manifests.errors import Unavailable
from queen_manifests.targets import BY_NAME, Target

# The engine is static, so only the kernel counts, not the Python or the C library. An arm64
# kernel calls itself armv8l to a 32-bit userland.
_ARCHES = {"x86_64": "amd64", "aarch64": "arm64", "armv8l": "arm64"}


def require_posix() -> None:
    if sys.platform in ("win32", "cygwin"):
        raise Unavailable(
            "unavailable.host",
            "Windows is not supported: the engine needs Unix signals, processes and file locks",
            "Use WSL 2 or a Linux container.",
        )


def host_target() -> Target:
    name = _host_name()
    if name not in BY_NAME:
        raise Unavailable(
            "unavailable.host",
            f"there is no engine for {name}",
            f"Use a host of one of these targets: {', '.join(BY_NAME)}.",
        )
    return BY_NAME[name]


def is_native(target: Target) -> bool:
    return target.name == _host_name()


def _host_name() -> str:
    host = os.uname()
    return f"{host.sysname.lower()}-{_ARCHES.get(host.machine, host.machine)}"
