"""`queen-supervisor ARGS...`: check the installation, then become the engine."""

import os
import sys

from queen_app.app import App
from queen_app.settings import Settings
from queen_app.version import resolve_at_launch
from queen_host.target import host_target, require_posix
from queen_launcher.become import become, yield_to_signals
from queen_launcher.engine import find_engine
from queen_manifests.errors import QueenError, WrongOwner, printable

EXIT_FAILURE = 70
# A reinstall can remove the folder that we hold at any moment up to the exec.
ATTEMPTS = 10


def main() -> None:
    try:
        require_posix()
        yield_to_signals()
        launch(sys.argv[1:])
    except QueenError as error:
        if isinstance(error, WrongOwner):
            error.hint += " Or name its owner in QUEEN_SUPERVISOR_TRUSTED_OWNER."
        _fail(f"{error.message} [{error.code}]", error.hint)
    except Exception as error:
        _fail(f"{type(error).__name__}: {error}", "Run `queen doctor` to find the cause.")


def launch(arguments: list[str]) -> None:
    """Never returns: the process becomes the engine, or this raises."""
    target = host_target()
    settings = Settings({}, os.environ, default_app=_app_of(arguments), launcher=sys.argv[0])
    wanted = resolve_at_launch(settings)
    owners = settings.trusted_owners(os.geteuid())
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            with find_engine(settings, wanted, target, owners) as engine:
                become(engine, arguments)
        except QueenError as error:
            if not attempts_left or not isinstance(error.__cause__, FileNotFoundError):
                raise


def _app_of(arguments: list[str]) -> str:
    """Return the folder of `--artisan` if it is an app. Else it is the working directory."""
    folder = ""
    # Each of the engine's options takes a value, which may itself look like an option.
    words = iter(arguments)
    for word in words:
        if word == "--artisan":
            folder = os.path.dirname(next(words, ""))
        elif word in ("--php", "--config"):
            next(words, "")
    return folder if folder and App(folder, os.environ).is_app else ""


def _fail(message: str, hint: str) -> None:
    try:
        # Not print(): with stderr closed, it would write to stdout.
        report = f"queen-supervisor: {printable(message)}\nhint: {printable(hint)}\n"
        os.write(2, report.encode())
    finally:
        sys.exit(EXIT_FAILURE)
