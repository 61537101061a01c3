"""Fuzz each parser with atheris. Run it with `make fuzz`, or name parsers as arguments.

FUZZ_SECONDS sets the time for each. An input that fails is left in build/fuzz/.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["queen_manifests", "queen_app", "queen_installer"]):
    from support.parsers import PARSERS

SECONDS = os.environ.get("FUZZ_SECONDS", "30")


def fuzz(name):
    accepts, seeds = PARSERS[name]
    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)
    limits = [f"-max_total_time={SECONDS}", "-timeout=5", "-rss_limit_mb=512"]
    atheris.Setup(
        [sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *limits],
        lambda data: accepts(data) and None,
    )
    atheris.Fuzz()


def holds(name):
    """libFuzzer ends its process, so each parser gets its own."""
    command = [sys.executable, __file__, "--one", name]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    runs = re.search(r"Done (\d+) runs", done.stderr)
    failure = f"{name} failed:\n{done.stdout}{done.stderr[-1500:]}"
    print(f"{name}: {runs[1]} inputs" if runs else failure, flush=True)
    return bool(runs)


def main(names):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(not all(list(pool.map(holds, names))))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        fuzz(sys.argv[2])
    else:
        main(sys.argv[1:] or PARSERS)
