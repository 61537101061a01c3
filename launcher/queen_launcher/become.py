"""Become a checked engine, leaving no trace of Python in what it inherits."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

from queen_host.folder import Folder
from queen_launcher.engine import Engine
from queen_manifests.errors import FileSystemError, Untrusted
from queen_manifests.receipt import BINARY_NAME


def yield_to_signals() -> None:
    """Let a stop that arrives during the checks end us, as it would end the engine."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if os.getpid() == 1:
        # The kernel drops a signal that PID 1 has no handler for. The exec removes these again.
        for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(stop) == signal.SIG_DFL:
                signal.signal(stop, lambda number, _: os._exit(128 + number))


def become(engine: Engine, arguments: list[str]) -> None:
    """Never returns."""
    require_exec_mount(engine.folder)
    try:
        path = engine.folder.held_path(BINARY_NAME)
        # A script's interpreter opens the path again, after the exec.
        os.set_inheritable(engine.folder.fd, engine.is_script)
        _restore_locale()
        # Python ignores these two at start-up, and an ignored signal stays so across an exec.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        # Not execve(os.environ), which would drop repeated and malformed entries.
        os.execv(path, [engine.path, *arguments])
    except OSError as error:
        message = f"cannot execute {engine.path}: {error.strerror}"
        raise Untrusted("binary.exec", message, "Run `queen doctor` to find the cause.") from error


def require_exec_mount(folder: Folder) -> None:
    if os.statvfs(folder.fd).f_flag & getattr(os, "ST_NOEXEC", 0):  # Only Linux has the flag.
        hint = "Set QUEEN_SUPERVISOR_INSTALL_PATH to a folder on another mount, and install again."
        raise FileSystemError("filesystem.noexec", f"{folder.path} is on a noexec mount", hint)


def _restore_locale() -> None:
    """Undo the LC_CTYPE that Python sets for itself under the C locale (PEP 538)."""
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        for entry in file.read().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                os.putenv(b"LC_CTYPE", entry.removeprefix(b"LC_CTYPE="))
                return
        os.unsetenv("LC_CTYPE")
