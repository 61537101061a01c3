"""Run the app's programs as its service would, for a limited time and output."""

from __future__ import annotations

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from queen_installer.master.errors import AS_THE_WORKERS, StateDenied
from queen_installer.system import child, verbose
from queen_installer.system.users import User
from queen_manifests import limits
from queen_manifests.errors import CheckFailed

SECONDS = 60
OUTPUT = limits.MIB
# Where Laravel's error for a bad .env, and the engine's for a bad type, quote a value. All that
# may be part of it goes, even if its end was cut off.
_VALUES = (
    (r"(Failed to parse dotenv file\.[^[]*\[).*", r"\1***]."),
    (
        r'((?:invalid (?:type|value): [a-z ]+|unknown variant ))["`].*?(, expected [^"]*)?$',
        r"\1***\2",
    ),
)


class AppFailed(CheckFailed):
    """One of the app's programs could not be run, or did not end."""


class Finished(NamedTuple):
    exit_code: int
    out: bytes
    err: bytes

    @property
    def summary(self) -> str:
        return (
            in_brief((self.err + b" " + self.out).decode(errors="replace")) or "it printed nothing"
        )

    @property
    def launcher_error(self) -> tuple[str, str]:
        """Return what a launcher said, and its hint if it gave one."""
        said, _, hint = self.summary.removeprefix("queen-supervisor: ").partition(" hint: ")
        return said, hint


class Runner(NamedTuple):
    folder: str
    # This process is that user already, or runs nothing.
    user: User
    php: str
    environ: Mapping[str, str]

    def artisan(self, *words: str) -> Finished:
        return self.run([self.php, "artisan", *words])

    def run(self, command: Sequence[str]) -> Finished:
        line, name = shlex.join(command), self.user.name
        process = self.start(command)
        try:
            out, err = child.finish(process, SECONDS, OUTPUT)
        except child.Overran as error:
            hint = f"Run it in {self.folder} as {name} to see why."
            raise AppFailed("app.run", f"`{line}` {error}", hint) from None
        return Finished(process.returncode, out, err)

    def start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start a program and return at once. `options` are those of `child.start`."""
        verbose.say(f"running {shlex.join(command)} in {self.folder} as {self.user.name}")
        if not self.user.is_me:
            raise StateDenied(
                "state.denied", f"the workers run as {self.user.name}", AS_THE_WORKERS
            )
        try:
            return child.start(command, self.folder, self.environ, **options)
        except OSError as error:
            message = f"{self.user.name} cannot run {command[0]}: {error.strerror}"
            hint = (
                "Check that it is installed. For PHP, `queen service` takes a full path in --php."
            )
            raise AppFailed("app.run", message, hint) from None


def in_brief(output: str) -> str:
    """Make what the app or the engine printed fit for a deploy's log: one line, with no values."""
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", output[: 16 * limits.KIB]).split())
    for pattern, blanked in _VALUES:
        text = re.sub(pattern, blanked, text, count=1)
    text = text.partition('{"exception":')[0].strip()  # Laravel's log goes on with a stack trace.
    return text if len(text) <= 500 else f"{text[:500]}..."
