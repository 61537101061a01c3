"""Ask those who know: the launcher, Laravel, the engine and the broker. None of it takes a job."""

from __future__ import annotations

import os
import re
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from queen_installer.gate.hints import as_user, from_the_app
from queen_installer.master.configuration import Configuration
from queen_installer.master.errors import NoStatus
from queen_installer.master.health import NO_DEPTH
from queen_installer.master.operate import Master
from queen_installer.site import second_master
from queen_installer.site.runner import OUTPUT, SECONDS, AppFailed, Finished, Runner, in_brief
from queen_installer.system import child
from queen_manifests.errors import CheckFailed

CHECK_THE_BROKER = (
    "Check the broker, and its address (QUEEN_URL) and credentials in .env. The master reads "
    "depths with QUEEN_SUPERVISOR_READ_BEARER_TOKEN, if that is set. If that file has changed "
    "since this release cached its configuration, cache it again, or deploy again."
)
_EXPORT = "queen:supervisor-config"
_ENGINE_SAYS = b"queen-supervisor: "
_DEPTH_FAILED = re.compile(rb"(?m)^\[.*\] depth failed: .*(?=\n)")
# The login and the query of a URL.
_PRIVATE_PARTS = re.compile(r"(?<=://)\S*@|\?[^\s)]+")
_PAUSE = 0.05


def require_launcher(runner: Runner, launcher: str) -> None:
    """`--version` goes through all of the launcher's checks, and into the engine."""
    if (finished := runner.run([launcher, "--version"])).exit_code:
        said, hint = finished.launcher_error
        hint = from_the_app(hint)
        message = f"the user {runner.user.name} cannot start the engine: {said}"
        raise CheckFailed(
            "launcher.failed", message, hint or "`queen doctor` lists all that is wrong."
        )


def configuration(runner: Runner, advice: Callable[[str], str]) -> Configuration:
    """Ask the app for the form with no credentials. `advice` is given what a failure printed."""
    finished = runner.artisan(_EXPORT)
    line = shlex.join([runner.php, "artisan", _EXPORT])
    again = as_user(runner.user.uid, [runner.php, f"{runner.folder}/artisan", _EXPORT])
    hint = f"Fix that, and try `{again}`."
    if finished.exit_code:
        message = f"the app does not boot, or its configuration is wrong: {finished.summary}"
        raise CheckFailed(
            "app.configuration", message, f"{hint} {advice(finished.summary)}".strip()
        )
    try:
        return Configuration.parse(finished.out)
    except ValueError as error:
        message = f"the engine could not use what `{line}` prints: {in_brief(str(error))}"
        raise CheckFailed("app.configuration", message, hint) from None


def engines_verdict(runner: Runner, launcher: str) -> list[str]:
    """Return Queen's warnings, if the engine accepts the configuration.

    The engine has no mode for this. But it opens its state directory only once it has validated
    all else. Given one that nobody can make, it starts nothing, and names it only if all is well.
    """
    nowhere = f"/proc/queen-check-{os.urandom(8).hex()}"
    engine = second_master.start(runner, launcher, f"{nowhere}/state", with_workers=True)
    try:
        out, err = child.finish(engine, SECONDS, OUTPUT)
    except child.Overran as error:
        hint = f"Run `php artisan {_EXPORT}` in {runner.folder} as {runner.user.name} to see why."
        message = f"the engine was given the app's configuration, and {error}"
        raise AppFailed("app.run", message, hint) from None
    lines = err.decode(errors="replace").splitlines()
    if engine.returncode and lines and nowhere in "".join(lines[-5:]):
        return [in_brief(line) for line in lines if line.strip() and nowhere not in line]
    said = Finished(engine.returncode, out, err.replace(_ENGINE_SAYS, b"")).summary
    message = f"the engine refuses the app's configuration: {said}"
    raise CheckFailed("app.engine", message, "Fix that in config/queen.php, or in .env.")


def brokers_silence(runner: Runner, launcher: str) -> str | None:
    """Have a master with no workers ask for the depths. Return why there was no answer."""
    # Not TMPDIR, whose parents the engine may refuse.
    state_dir = f"/tmp/queen-check-{os.urandom(8).hex()}"
    with (
        _removed_at_the_end(state_dir) as held,
        second_master.start(
            runner,
            launcher,
            state_dir,
            with_workers=False,
            pass_fds=[held],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as engine,
    ):
        try:
            return _first_poll(engine, Master(state_dir))
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(engine.pid, signal.SIGKILL)  # It has no job to finish.


def without_logins(line: str) -> str:
    """Make a line of the engine's fit for a deploy's log. It may hold the broker's URL."""
    return in_brief(_PRIVATE_PARTS.sub("", line))


def _first_poll(engine: subprocess.Popen[bytes], master: Master) -> str | None:
    assert engine.stdout
    said, deadline = b"", time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        if select.select([engine.stdout], [], [], _PAUSE)[0]:
            said += (chunk := os.read(engine.stdout.fileno(), OUTPUT))
            if failed := _DEPTH_FAILED.search(said):
                return without_logins(failed[0].decode(errors="replace"))
            if not chunk or len(said) > OUTPUT:
                raise _not_asked(said)
        with suppress(NoStatus):
            if (pools := master.look().health.pools) and all(pool.has_depth for pool in pools):
                return None
    return f"the engine had no depth after {SECONDS} s"


def _not_asked(said: bytes) -> AppFailed:
    last_words = Finished(1, b"", said.rpartition(_ENGINE_SAYS)[2]).summary
    cause = "it printed too much" if len(said) > OUTPUT else last_words
    return AppFailed(
        "app.run",
        f"the engine was started to ask the broker, and did not get that far: {cause}",
        "For that it needs room in /tmp, with the usual mode 1777. `restart` skips this check "
        f"with --ignore {NO_DEPTH}.",
    )


@contextmanager
def _removed_at_the_end(folder: str) -> Iterator[int]:
    """Remove a folder after the block, or after we are killed, which no `finally` would outlive.

    In that case the removal waits for every process that was given the descriptor that is yielded.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r line; rm -rf -- "$0"', folder],
        env={"PATH": os.defpath},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as remover:
        assert remover.stdin
        try:
            yield remover.stdin.fileno()
        finally:
            remover.communicate(b"\n")
