"""What /proc says about running engines."""

from __future__ import annotations

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from queen_host.files import open_regular, sha256_of_file
from queen_installer.master.holder import holds, read
from queen_manifests.errors import CheckFailed, Unavailable
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.values import Sha256


def require_proc() -> None:
    if not os.path.isdir("/proc/self/fd"):
        message = "without Linux's /proc, there is no way to tell which engine a process runs"
        raise Unavailable("unavailable.host", message, "Run this on Linux, with /proc mounted.")


def running_versions(tree: str) -> set[str]:
    """Return the versions that a visible process was started from."""
    prefix = os.path.realpath(tree) + "/"
    versions = set()
    for process in Path("/proc").glob("[0-9]*"):
        # Another user's `exe` is hidden, but their command line is not.
        for path in (str(process / "exe"), *_named_engines(process)):
            with suppress(OSError):
                if (real := os.path.realpath(path)).startswith(prefix):
                    versions.add(real.removeprefix(prefix).partition("/")[0])
    return versions


def master_sha256(pid: int, master_lock: os.stat_result, *, as_script: bool) -> Sha256:
    """Hash what the master runs, which stays readable even after a reinstall has removed it.

    With `as_script`, the process is an interpreter, so hash the file that it was started on.
    """
    process = Path("/proc", str(pid))
    try:
        if not holds(pid, master_lock):
            raise ProcessLookupError(0, "It cannot be seen to hold the state directory's lock")
        scripts = _named_engines(process) if as_script else []
        with open_regular(scripts[-1] if scripts else str(process / "exe")) as file:
            return sha256_of_file(file)
    except OSError as error:
        raise CheckFailed(
            "state.process",
            f"cannot tell what the master (PID {pid}) runs: {error.strerror}",
            "Run this in the master's container, as its user or as root; or restart the master.",
        ) from None


def is_in_its_loop(pid: int) -> bool | None:
    """Say whether a worker has booted, or return None if that cannot be seen.

    Laravel's `queue:work` catches SIGCONT from the moment that it enters its loop, and PHP alone
    does not. Nothing is known of any other command.
    """
    try:
        words, status = read(f"{pid}/cmdline").split("\0"), read(f"{pid}/status")
    except (FileNotFoundError, ProcessLookupError):
        return False
    except OSError:
        return None
    if "queue:work" in words and (caught := re.search(r"(?m)^SigCgt:\s(\w+)", status)):
        return bool(int(caught[1], 16) >> (signal.SIGCONT - 1) & 1)
    return None if any(words) else False  # One that has exited has no command line.


def _named_engines(process: Path) -> list[str]:
    """The launcher names the engine as the first word, or for a script, after its interpreter."""
    try:
        words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")[:3]
    except OSError:
        return []
    return [
        os.path.join(process / "cwd", word.replace("/proc/self/", f"{process}/", 1))
        for word in words
        if word.endswith(f"/{BINARY_NAME}")
    ]
