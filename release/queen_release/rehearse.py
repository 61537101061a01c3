"""Try a release with the real commands, in a scratch app, showing each command."""

from __future__ import annotations

import os
import select
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from queen_app.app import LAYOUT_VARIABLES
from queen_host.target import host_target
from queen_launcher.main import EXIT_FAILURE
from queen_manifests.errors import CheckFailed, QueenError
from queen_manifests.manifest import Manifest
from queen_manifests.targets import BY_NAME
from queen_release.pack import bundled
from queen_release.sign import new_key_pair

SECONDS = 60
SAMPLE_VERSION = "0.8.1"
# The same entry points as the commands of these names, wherever the commands were installed.
_MODULES = {
    "queen": "queen_installer",
    "queen-supervisor": "queen_launcher",
    "queen-release": "queen_release",
}


class Stage:
    """A scratch app that the caller's settings cannot point at a real installation."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.folder = folder
        self.say = say
        self.environ = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("QUEEN_") and name not in LAYOUT_VARIABLES
        }
        say(f"$ cd {shlex.quote(str(folder))}")

    def want(self, version: str) -> None:
        self.environ["QUEEN_SUPERVISOR_VERSION"] = version
        self.say(f"$ export QUEEN_SUPERVISOR_VERSION={version}")

    def start(self, *command: str) -> subprocess.Popen[bytes]:
        self.say(f"$ {shlex.join(command)}")
        return subprocess.Popen(
            [sys.executable, "-m", _MODULES[command[0]], *command[1:]],
            cwd=self.folder,
            env=self.environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )

    def finish(self, process: subprocess.Popen[bytes], status: int = 0) -> str:
        try:
            output = process.communicate(timeout=SECONDS)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            process.kill()
            raise _failed(f"did not end within {SECONDS} s") from None
        for line in output.splitlines():
            self.say(f"  {line}")
        if process.returncode != status:
            raise _failed(f"ended with status {process.returncode}, not {status}")
        return output

    def run(self, *command: str, status: int = 0) -> str:
        return self.finish(self.start(*command), status)


def rehearse_release(stage: Stage, dist: str, manifest: Manifest, trust: list[str]) -> None:
    """Install every target, and start the one that this host can run."""
    stage.want(manifest.version)
    for target in manifest.targets():
        stage.run(
            "queen", "supervisor-install", "--base-url", dist, *trust, "--target", target.name
        )
    stage.run("queen-supervisor", "--version")
    stage.say(f"Release {manifest.version} installs, and starts on {host_target().name}.")


def rehearse_sample(stage: Stage) -> None:
    stage.say("# Make a release of a sample engine, signed with a throwaway key.")
    private, public = new_key_pair()
    for name, content in {
        "engine": bundled("sample-engine.sh").replace(b"@VERSION@", SAMPLE_VERSION.encode()),
        "LICENSE.md": b"The sample engine is under the MIT licence.\n",
        "release.key": private,
        "release.pub": public,
    }.items():
        (stage.folder / name).write_bytes(content)
    for platform in BY_NAME:
        stage.run(
            "queen-release", "pack", "engine", "--version", SAMPLE_VERSION, "--target", platform
        )
    stage.run("queen-release", "manifest", "dist", "--source-commit", "0" * 40)
    stage.run("queen-release", "sign", "dist", "--key", "release.key")

    stage.say("# Install it.")
    stage.want(SAMPLE_VERSION)
    output = stage.run("queen", "supervisor-install", "--base-url", "dist", "--key", "release.pub")
    binary = Path(output.splitlines()[-1])

    stage.say("# Start it. The launcher becomes the engine, so a stop reaches the engine itself.")
    _start_and_stop(stage)

    stage.say("# Change one byte of the installed engine, and start it again.")
    binary.write_bytes(binary.read_bytes().replace(b"A sample", b"a sample"))
    if "binary.mismatch" not in stage.run("queen-supervisor", "--version", status=EXIT_FAILURE):
        raise _failed("failed for another reason than the changed byte")
    stage.say("The sample was installed, started under the same PID, drained, and then refused.")


def _start_and_stop(stage: Stage) -> None:
    with stage.start("queen-supervisor", "--php", "php", "--artisan", "artisan") as process:
        try:
            assert process.stdout
            is_up = select.select([process.stdout], [], [], SECONDS)[0]
            greeting = process.stdout.readline().decode(errors="replace").strip() if is_up else ""
            stage.say(f"  {greeting}")
            if not greeting.endswith(f"PID {process.pid}"):
                raise _failed(f"was PID {process.pid}, and the engine did not report that PID")
            stage.say(f"# The launcher was started as PID {process.pid} too.")
            stage.say(f"$ kill -TERM {process.pid}")
            process.send_signal(signal.SIGTERM)
            if "drained" not in stage.finish(process):
                raise _failed("did not drain the engine")
        finally:
            process.kill()


def _failed(how: str) -> QueenError:
    message = f"the rehearsal failed: the last command {how}"
    return CheckFailed("check.rehearsal", message, "Fix the cause above before you publish.")
