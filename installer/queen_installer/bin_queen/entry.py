"""The `__main__.py` of bin/queen. Any Python 3 can parse it, so that an old one can say so."""

import os
import sys

NAMES = ["python3." + str(minor) for minor in range(20, 9, -1)]


def refuse(message: str, hint: str) -> None:
    sys.stderr.write("error: " + message + "\nhint: " + hint + "\n")
    sys.exit(69)


def use_newer_python() -> None:
    """RHEL 9 and Amazon Linux keep python3 at 3.9, and install newer ones beside it."""
    from shutil import which

    for python in filter(None, map(which, NAMES)):
        if os.path.realpath(python) != os.path.realpath(sys.executable):
            os.execv(python, [python, *sys.argv])
    refuse(
        "this needs Python 3.10 or newer, but " + sys.executable + " is " + sys.version.split()[0],
        "Install a newer one, such as the package python3.11. It will be found on PATH.",
    )


def isolate(program: str) -> None:
    """Import from this file and the standard library alone, whatever else the host has."""
    standard = os.path.dirname(os.__file__)
    kept = [path for path in sys.path if path == standard or path.endswith("/lib-dynload")]
    sys.path[:] = [program, *kept]


def start() -> None:
    if sys.hexversion < 0x030A0000:
        use_newer_python()
    program = os.path.realpath(os.path.dirname(__file__))
    isolate(program)
    try:
        import json  # noqa: F401
        import zipfile  # noqa: F401
    except ImportError:
        refuse(
            sys.executable + " has only a part of Python's standard library",
            "Install the package python3. Debian's python3-minimal is not enough.",
        )
    try:
        from queen_installer.bin_queen.importer import import_from_memory

        import_from_memory(program)
    except Exception as error:  # zipimport, zipfile and zlib each have errors of their own.
        refuse(
            program + " is damaged, or was replaced just as it started: " + str(error),
            "Run the command again. If it fails again, rewrite the file with `queen init`.",
        )
    from queen_installer.cli.main import main

    main()


if __name__ == "__main__":
    start()
