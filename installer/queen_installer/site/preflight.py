"""Ask those who know: the launcher, Laravel, the engine and the broker. None of it takes a job."""

from __future__ import annotations

import os
import shlex
import tempfile

from queen_installer.gate.hints import as_user, from_the_app
from queen_installer.master.configuration import Configuration
from queen_installer.site.runner import AppFailed, Runner, in_brief
from queen_manifests.errors import CheckFailed

CHECK_THE_BROKER = (
    "Check the broker, and its address (QUEEN_URL) and credentials in .env. If that file has "
    "changed since this release cached its configuration, cache it again, or deploy again."
)
_EXPORT = "queen:supervisor-config"
_ENGINE_SAYS = "queen-supervisor: "
# In artisan's place, it gives the engine the app's own configuration with another state directory.
# The credentials in that pass through pipes alone. Output that is no JSON object is not passed on.
_REDIRECT = (
    "$c = json_decode(stream_get_contents(STDIN)); is_object($c) or exit(1);"
    " $c->state_directory = $argv[1]; echo json_encode($c, JSON_PRESERVE_ZERO_FRACTION);"
)
# At this depth `queue:monitor` would dispatch QueueBusy.
_NEVER_BUSY = 2**62


def require_launcher(runner: Runner, launcher: str) -> None:
    """`--version` goes through all of the launcher's checks, and into the engine."""
    if (finished := runner.run([launcher, "--version"])).exit_code:
        said, hint = finished.launcher_error
        hint = from_the_app(hint)
        message = f"the user {runner.user.name} cannot start the engine: {said}"
        raise CheckFailed(
            "launcher.failed", message, hint or "`queen doctor` lists all that is wrong."
        )


def configuration(runner: Runner, advice: str) -> Configuration:
    """This form has no credentials. `advice` is for an app that does not boot."""
    finished = runner.artisan(_EXPORT)
    line = shlex.join([runner.php, "artisan", _EXPORT])
    again = as_user(runner.user.uid, [runner.php, f"{runner.folder}/artisan", _EXPORT])
    hint = f"Fix that, and try `{again}`."
    if finished.exit_code:
        message = f"the app does not boot, or its configuration is wrong: {finished.summary}"
        raise CheckFailed("app.configuration", message, f"{hint} {advice}")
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
    export = shlex.join([runner.php, os.path.join(runner.folder, "artisan")])
    redirect = shlex.join([runner.php, "-r", _REDIRECT, f"{nowhere}/state"])
    # Not TMPDIR, which the workers' user may be unable to enter.
    with tempfile.NamedTemporaryFile("w", dir="/tmp", prefix="queen-check-") as script:
        os.fchmod(script.fileno(), 0o644)
        print(f'{export} "$@" | {redirect}', file=script, flush=True)
        finished = runner.run([launcher, "--php", "/bin/sh", "--artisan", script.name])
    lines = finished.err.decode(errors="replace").splitlines()
    if finished.exit_code and lines and nowhere in "".join(lines[-5:]):
        return [in_brief(line) for line in lines if line.strip() and nowhere not in line]
    said = finished._replace(err=finished.err.replace(_ENGINE_SAYS.encode(), b"")).summary
    message = f"the engine refuses the app's configuration: {said}"
    raise CheckFailed("app.engine", message, "Fix that in config/queen.php, or in .env.")


def brokers_silence(runner: Runner, queues: tuple[str, ...]) -> str | None:
    """Ask for a depth with the app's own credentials. Return why there was no answer."""
    try:
        finished = runner.artisan("queue:monitor", f"--max={_NEVER_BUSY}", "--", ",".join(queues))
    except AppFailed as error:
        return error.message
    return finished.summary if finished.exit_code else None
