"""Run a verified binary's `--version`, with little time, little output and no privilege."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import time
from contextlib import suppress

from queen_host.folder import Folder
from queen_installer import verbose
from queen_installer.users import User, nobody, run_options
from queen_manifests import limits
from queen_manifests.errors import QueenError, Untrusted, quoted
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.values import Version

SECONDS = 5
OUTPUT = 8 * limits.KIB


def require_version(folder: Folder, version: Version, owner: User | None) -> None:
    expected = f"{BINARY_NAME} {version}\n"
    deadline = time.monotonic() + SECONDS
    with _start(folder, owner or nobody()) as process:
        try:
            output = _read_output(process, deadline)
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise _failed(f"did not end within {SECONDS} s") from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode != 0:
        raise _failed(f"ended with status {process.returncode} after printing {quoted(output)}")
    if output != expected:
        raise _failed(f"printed {quoted(output)}, not {quoted(expected)}")
    verbose.say(f"check: the engine calls itself {version}")


def _start(folder: Folder, user: User) -> subprocess.Popen[bytes]:
    rights = run_options(user)
    if "extra_groups" in rights:
        rights["extra_groups"] = []
    try:
        return subprocess.Popen(
            [BINARY_NAME, "--version"],
            executable=folder.held_path(BINARY_NAME),
            pass_fds=[folder.fd],
            cwd="/",
            env={"PATH": "/usr/local/bin:/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
            **rights,
        )
    except OSError as error:
        raise _failed(f"could not be started: {error.strerror}") from None


def _read_output(process: subprocess.Popen[bytes], deadline: float) -> str:
    assert process.stdout
    output = b""
    while select.select([process.stdout], [], [], max(deadline - time.monotonic(), 0))[0]:
        chunk = process.stdout.read(OUTPUT)
        if not chunk:
            return output.decode(errors="replace")
        output += chunk
        if len(output) > OUTPUT:
            raise _failed(f"printed too much: {limits.too_large('its output', OUTPUT)}")
    raise subprocess.TimeoutExpired(BINARY_NAME, SECONDS)


def _failed(how: str) -> QueenError:
    return Untrusted(
        "binary.version",
        f"the release's `{BINARY_NAME} --version` {how}",
        "Nothing was installed. Tell the release's publisher.",
    )
