"""Wait for another program, for a limited time and a limited output."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import time
from contextlib import suppress

from queen_manifests import limits


class Overran(Exception):
    """Its text completes a sentence about the program."""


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
