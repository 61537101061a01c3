"""What /proc says about running engines."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from queen_host.files import open_regular, sha256_of_file
from queen_installer.master.holder import holds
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
