"""Time the refusal of input past each limit, under a memory cap.

Run it with `make bench`. It profiles each one that takes over a second, and then exits with 1.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from support.app import SCRIPTS, App, base_environment
from support.oversized import cap_memory, cases
from support.publisher import Publisher, compile_engine

PROFILED = (sys.executable, Path(__file__).with_name("profiled.py"), SCRIPTS / "queen")
LIMIT = 1


def main():
    with tempfile.TemporaryDirectory(prefix="queen-bench-") as name, ExitStack() as stack:
        work = Path(name)
        work.chmod(0o755)
        publisher = Publisher(work / "releases", compile_engine("cc", work))
        env = base_environment(work / "home")
        app = App(work / "app", env | {"QUEEN_SUPERVISOR_TRUSTED_ROOT": publisher.trusted_root})
        seconds = {}
        for case, arguments, words in cases(app, publisher.release(), stack):
            start = time.perf_counter()
            result = app.queen(*arguments, preexec_fn=cap_memory)
            seconds[case] = time.perf_counter() - start
            if words not in result.out + result.err:
                sys.exit(f"{case} was not refused for its size: {result.err}")
            if seconds[case] > LIMIT:
                print(f"The profile of {case}:\n{app.run(*PROFILED, *arguments).err}")
    slowest = max(seconds, key=seconds.get)
    print(f"The slowest of {len(seconds)} refusals ({slowest}) took {seconds[slowest]:.2f} s.")
    missed = [f"{case}, at {took:.2f} s" for case, took in seconds.items() if took > LIMIT]
    sys.exit(f"Above the limit of {LIMIT} s: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
