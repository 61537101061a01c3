"""Run a service manager's own command, with nothing of the caller's environment or folder."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess

from queen_installer.system import verbose
from queen_manifests.errors import Unavailable

SECONDS = 60
# What systemd gives a service. It is also supervisord's own, where systemd starts that.
SERVICE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class ManagerFailed(Unavailable):
    """The service manager is not there, or has refused."""


def absent(message: str) -> ManagerFailed:
    hint = "Install and start it, or choose another manager from `queen service --help`."
    return ManagerFailed("service.manager", message, hint)


def run(*command: str, seconds: float = SECONDS, check: bool = True) -> str:
    line = shlex.join(command[:6]) + " ..." * (len(command) > 6)
    if not (program := shutil.which(command[0], path=SERVICE_PATH)):
        raise absent(f"this host has no {command[0]}")
    verbose.say(f"running {line}")
    try:
        done = subprocess.run(
            [program, *command[1:]],
            cwd="/",
            env={"PATH": SERVICE_PATH},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        message = f"`{line}` did not end within {seconds:g} s"
        raise ManagerFailed("service.manager", message, "Run it yourself to see why.") from None
    if check and done.returncode:
        said = " ".join(os.fsdecode(done.stderr or done.stdout).split())[:500]
        hint = "See that the service manager is running, and fix the error that it reports."
        raise ManagerFailed("service.manager", f"`{line}` failed: {said}", hint)
    return os.fsdecode(done.stdout)
