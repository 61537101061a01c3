"""Run a verified binary's `--version`, with little time, little output and no privilege."""

from __future__ import annotations

import subprocess

from queen_host.folder import Folder
from queen_installer.gate.as_root import unprivileged
from queen_installer.system import child, verbose
from queen_manifests import limits
from queen_manifests.errors import QueenError, Untrusted, quoted
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.values import Version

SECONDS = 5
OUTPUT = 8 * limits.KIB


def require_version(folder: Folder, version: Version) -> None:
    expected = f"{BINARY_NAME} {version}\n"
    process = _start(folder)
    try:
        output = child.finish(process, SECONDS, OUTPUT)[0].decode(errors="replace")
    except child.Overran as error:
        raise _failed(str(error)) from None
    if process.returncode != 0:
        raise _failed(f"ended with status {process.returncode} after printing {quoted(output)}")
    if output != expected:
        raise _failed(f"printed {quoted(output)}, not {quoted(expected)}")
    verbose.say(f"check: the engine calls itself {version}")


def _start(folder: Folder) -> subprocess.Popen[bytes]:
    try:
        return child.start(
            [BINARY_NAME, "--version"],
            "/",
            {"PATH": "/usr/local/bin:/usr/bin:/bin"},
            executable=folder.held_path(BINARY_NAME),
            pass_fds=[folder.fd],
            stderr=subprocess.STDOUT,
            **unprivileged(),
        )
    except OSError as error:
        raise _failed(f"could not be started: {error.strerror}") from None


def _failed(how: str) -> QueenError:
    return Untrusted(
        "binary.version",
        f"the release's `{BINARY_NAME} --version` {how}",
        "Nothing was installed. Tell the release's publisher.",
    )
