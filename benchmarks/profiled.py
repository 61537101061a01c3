"""Run a Python command, and print on stderr where its time went, until it exits or calls exec.

    .venv/bin/python benchmarks/profiled.py .venv/bin/queen doctor

The benchmarks run it for each limit that they miss. `<module>` is the import of that file, and
the time of a child process shows as the wait for it. Profiling makes all of it slower, and the
import of pkgutil is its own.
"""

import cProfile
import os
import runpy
import sys

LINES = 25


def report(profile):
    profile.disable()
    import pstats  # Not earlier, so that the command pays for each module that it imports.

    stats = pstats.Stats(profile, stream=sys.stderr)
    stats.sort_stats("cumulative").print_stats(r"^(?!<frozen|\{built-in method builtins)", LINES)
    stats.sort_stats("tottime").print_stats(LINES // 2)
    sys.stderr.flush()


def main():
    profile, pid = cProfile.Profile(), os.getpid()

    def at_exec(event, _):
        if event == "os.exec" and os.getpid() == pid:
            report(profile)

    del sys.argv[0]
    sys.addaudithook(at_exec)
    profile.enable()
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        report(profile)


if __name__ == "__main__":
    main()
