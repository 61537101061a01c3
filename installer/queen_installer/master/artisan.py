"""Run the app's programs as its service would, and ask artisan for the master's configuration."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from queen_app.app import App
from queen_app.settings import STATE_DIR
from queen_host.ownership import require_only_root_writes
from queen_installer.master.errors import AppFailed, StateDenied
from queen_installer.master.timing import Timing
from queen_installer.system import child, verbose
from queen_installer.system.users import User, may_become, run_options
from queen_manifests import documents, limits
from queen_manifests.errors import CheckFailed, QueenError, quoted

SECONDS = 60
OUTPUT = limits.MIB
# Never with --for-engine, which would add the broker's credentials.
_COMMAND = ("artisan", "queen:supervisor-config")


class Configuration(NamedTuple):
    # As it is written, links and all.
    state_directory: str
    timing: Timing

    def require_probed_at(self, path: str) -> None:
        if os.path.realpath(self.state_directory) != os.path.realpath(path):
            raise CheckFailed(
                "state.elsewhere",
                f"Laravel gives the master the state directory {self.state_directory}, "
                f"but `queen supervisor` looks in {path}",
                f"Set {STATE_DIR.variable} in the app's .env and nowhere else. If the app caches "
                "its configuration, run `php artisan config:cache` again.",
            )


class Finished(NamedTuple):
    exit_code: int
    out: bytes
    err: bytes

    def summary(self) -> str:
        text = re.sub(r"\x1b\[[0-9;]*m", "", (self.err + b" " + self.out).decode(errors="replace"))
        text = text.partition('{"exception":')[0]  # Laravel's log goes on with a stack trace.
        text = " ".join(text.split()) or "it printed nothing"
        return text if len(text) <= 500 else f"{text[:500]}..."

    def launcher_error(self) -> tuple[str, str]:
        """Return what a launcher said, and its hint if it gave one."""
        said, _, hint = self.summary().removeprefix("queen-supervisor: ").partition(" hint: ")
        return said, hint


class Runner(NamedTuple):
    """How the service runs the app."""

    app: App
    user: User
    php: str
    environ: Mapping[str, str]
    # A service or a master already runs this app as this user. Otherwise the user is our guess.
    is_proven: bool = False

    def require_launcher(self, launcher: str) -> None:
        """`--version` goes through all of the launcher's checks, and into the engine."""
        if "/" in launcher and not os.path.lexists(launcher):
            hint = f"Run `queen supervisor-install` in {self.app.path}."
            raise AppFailed("launcher.missing", f"the launcher {launcher} is not there", hint)
        if (finished := self.run([launcher, "--version"])).exit_code:
            said, hint = finished.launcher_error()
            message = f"the user {self.user.name} cannot start the engine: {said}"
            hint = hint or "`queen doctor` lists all that is wrong."
            raise AppFailed("launcher.failed", message, hint)

    def configuration(self) -> Configuration:
        command = [self.php, *_COMMAND]
        finished = self.run(command)
        hint = f"Mend that, and try `{shlex.join(command)}` in {self.app.path} as {self.user.name}."
        if finished.exit_code:
            message = f"the app does not boot, or its configuration is wrong: {finished.summary()}"
            raise AppFailed("app.configuration", message, hint)
        try:
            return parse_configuration(finished.out)
        except ValueError as error:
            message = f"the engine could not use what `{shlex.join(command)}` prints: {error}"
            raise AppFailed("app.configuration", message, hint) from None

    def run(self, command: Sequence[str]) -> Finished:
        """Run one of the app's programs in its folder, for a limited time and output."""
        line = shlex.join(command)
        verbose.say(f"running {line} in {self.app.path} as {self.user.name}")
        process = self._start(command)
        try:
            out, err = child.finish(process, SECONDS, OUTPUT)
        except child.Overran as error:
            hint = f"Run it in {self.app.path} as {self.user.name} to see why."
            raise AppFailed("app.run", f"`{line}` {error}", hint) from None
        return Finished(process.returncode, out, err)

    def _start(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        user = self.user
        if user.uid != os.geteuid() and not may_become(user):
            raise StateDenied.use(user, f"the app's service runs as {user.name}")
        if user.uid == 0 and not self.is_proven:
            self._require_roots_own_app()
        try:
            return subprocess.Popen(
                command,
                cwd=self.app.path,
                env=self.environ,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # It must not reach the caller's terminal.
                **run_options(user),
            )
        except OSError as error:
            message = f"{user.name} cannot run {command[0]}: {error.strerror}"
            hint = "Install it, or name it by its full path."
            if command[0] == self.php:
                hint = "Install PHP's command line, or name it by its full path with --php."
            raise AppFailed("app.run", message, hint) from None

    def _require_roots_own_app(self) -> None:
        """Laravel runs the PHP in bootstrap/cache too, which the web server can often write."""
        app = self.app
        own = [f"{app.path}/{name}" for name in ("artisan", "config", "bootstrap/cache")]
        for path in filter(os.path.exists, [*own, app.vendor, app.storage, app.env_file]):
            try:
                require_only_root_writes(os.stat(path), path)
            except QueenError as error:
                message = f"root does not run an app that another user can change: {error.message}"
                hint = "Run this as the user that the workers run as."
                raise StateDenied("state.denied", message, hint) from None


def parse_configuration(output: bytes) -> Configuration:
    """The engine takes nothing but the JSON: a notice or a byte order mark before it stops it."""
    if before := output.partition(b"{")[0].strip():
        raise ValueError(f"it starts with {quoted(before.decode(errors='replace'))}, not with JSON")
    document = documents.load(output, OUTPUT)
    state_directory = documents.field(document, "state_directory", str)
    if not state_directory.isprintable():
        raise ValueError("its state_directory has a control character")
    return Configuration(state_directory, Timing.of(document, "the app's configuration"))
