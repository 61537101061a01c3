"""`queen-supervisor ARGS...`: check the installation, then become the engine."""

import os
import sys
from collections.abc import Mapping

from queen_host.target import host_target, require_posix
from queen_launcher.become import become, yield_to_signals
from queen_launcher.engine import first_engine
from queen_launcher.release import is_app, real_folder, require_folder
from queen_launcher.start import APP_VARIABLE, OWNER_VARIABLE, Start, as_laravel_reads
from queen_manifests.errors import QueenError, WrongOwner, printable

EXIT_FAILURE = 70
# A reinstall can remove the folder that we hold at any moment up to the exec.
ATTEMPTS = 10


def main() -> None:
    """The package's own command, for which no install has recorded anything."""
    try:
        require_posix()
    except QueenError as error:
        _fail(f"{error.message} [{error.code}]", error.hint)
    run({})


def run(recorded: Mapping[str, str]) -> None:
    try:
        yield_to_signals()
        launch(sys.argv[1:], recorded)
    except WrongOwner as error:
        trust = f"Or name its owner in the variable {OWNER_VARIABLE}."
        _fail(f"{error.message} [{error.code}]", f"{error.hint} {trust}")
    except QueenError as error:
        _fail(f"{error.message} [{error.code}]", error.hint)
    except Exception as error:
        _fail(f"{type(error).__name__}: {error}", "Run `queen doctor` to find the cause.")


def launch(arguments: list[str], recorded: Mapping[str, str]) -> None:
    """Never returns: the process becomes the engine, or this raises."""
    target = host_target()
    app = real_folder(_app_of(arguments))
    require_folder(app)
    start = Start(app, os.environ, recorded)
    wanted, trees, owners = start.wanted(), start.trees(), start.owners(os.geteuid(), sys.argv[0])
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            with first_engine(trees, wanted, target, owners) as engine:
                become(engine, arguments)
        except QueenError as error:
            if not attempts_left or not isinstance(error.__cause__, FileNotFoundError):
                raise


def _app_of(arguments: list[str]) -> str:
    """Take the variable, else the folder of `--artisan` if it is an app, else this folder."""
    if named := as_laravel_reads(os.environ.get(APP_VARIABLE, "")):
        return named
    folder = "."
    # Each of the engine's options takes a value, which may itself look like an option.
    words = iter(arguments)
    for word in words:
        if word == "--artisan":
            folder = os.path.dirname(next(words, ""))
        elif word in ("--php", "--config"):
            next(words, "")
    return folder if is_app(folder) else "."


def _fail(message: str, hint: str) -> None:
    try:
        # Not print(): with stderr closed, it would write to stdout.
        report = f"queen-supervisor: {printable(message)}\nhint: {printable(hint)}\n"
        os.write(2, bytes(report, "utf-8"))
    finally:
        sys.exit(EXIT_FAILURE)
