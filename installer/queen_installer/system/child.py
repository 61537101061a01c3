"""Start another program, and wait for it for a limited time and a limited output."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from queen_manifests import limits

_PR_SET_PDEATHSIG = 1


class Overran(Exception):
    """Its text completes a sentence about the program."""


def start(
    command: Sequence[str],
    folder: str,
    environ: Mapping[str, str],
    *,
    stops_with_us: bool = False,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """Start a program in a session of its own, where it cannot reach the caller's terminal.

    Its output goes to pipes, unless `options` say otherwise. With `stops_with_us`, Linux sends it
    SIGTERM when this process ends, however that happens.
    """
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environ,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=_stopping_with(os.getpid()) if stops_with_us else None,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    )


def finish(process: subprocess.Popen[bytes], seconds: float, most: int) -> list[bytes]:
    """Return what came through each of its pipes. It leads a session, which ends with it."""
    deadline = time.monotonic() + seconds
    with process:
        try:
            output = _read(process, deadline, most)
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise Overran(f"did not end within {seconds} s") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    return output


def _stopping_with(parent: int) -> Callable[[], None]:
    import ctypes  # Only a second master needs it, and an install pays for every import.

    def ask_for_the_signal() -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() != parent:  # It has ended already, so no signal would come.
            os._exit(1)

    return ask_for_the_signal


def _read(process: subprocess.Popen[bytes], deadline: float, most: int) -> list[bytes]:
    output = {pipe.fileno(): b"" for pipe in (process.stdout, process.stderr) if pipe}
    unfinished = set(output)
    while unfinished:
        if (left := deadline - time.monotonic()) <= 0:
            raise subprocess.TimeoutExpired(process.args, 0)
        for fd in select.select(unfinished, [], [], left)[0]:
            output[fd] += (chunk := os.read(fd, 64 * limits.KIB))
            if len(output[fd]) > most:
                raise Overran(f"printed too much: {limits.too_large('its output', most)}")
            if not chunk:
                unfinished.remove(fd)
    return list(output.values())
