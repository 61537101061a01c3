"""Measure our commands beside their baselines and peers, and print ratios of medians.

Run it with `make bench`. Every round runs each command once, in a shuffled order, so that drift
in the machine falls on all of them alike. It profiles and names each missed limit, and then
exits with 1. `PROFILE=launch` also profiles the rows whose names have that word.
"""

import json
import os
import platform
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from support import laravel
from support.app import SCRIPTS, App, base_environment
from support.needs import SEARCH_PATH
from support.nginx import PASSWORD, USER, nginx
from support.publisher import Publisher, compile_engine, sha256
from support.samples import published_config
from support.servers import Authority
from support.state import StateFolder, configuration

MIB = 1 << 20
ROUNDS = int(os.environ.get("ROUNDS", "40"))
PYTHON = os.path.realpath(sys.executable)
PROFILED = Path(__file__).with_name("profiled.py")

FLOOR = """\
import hashlib, os, sys
digest, buffer = hashlib.sha256(), memoryview(bytearray(1 << 18))
with open(sys.argv[1], "rb") as file:
    while size := file.readinto(buffer):
        digest.update(buffer[:size])
if digest.hexdigest() == sys.argv[2]:
    os.execv(sys.argv[1], [sys.argv[1], "--version"])
sys.exit(1)
"""
PHP = """\
<?php
if (hash_file('sha256', $argv[1]) === $argv[2]) pcntl_exec($argv[1], ['--version']);
exit(1);
"""
# A child's peak memory starts from its parent's, so a small process does the starting.
PEAK = """\
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(bool(status))
"""

# The work, its baseline, the ratio that it must reach, and the aim.
BY_HAND = "curl, sha256sum -c, tar"
ROWS = [
    ("launch", "floor", 2.5, 1.8),
    ("launch, with a lock", "floor", 2.5, 1.8),
    ("unchanged install with a lock", "floor", 10, 8),
    ("unchanged install with Sigstore", "install with Sigstore", 1, 1),
    ("supervisor status --check", "floor", 5, 2),
    ("install with a pin", BY_HAND, 3.5, 1.5),
    ("install with a lock", BY_HAND, 3.5, 1.5),
    ("install with Sigstore", BY_HAND, 7, 4),
    ("the next release, from the cache, with a lock", BY_HAND, 2, 1),
    ("bin/queen: install with a lock", BY_HAND, 6, 3),
    ("bin/queen: supervisor status --check", "floor", 12, 6),
    ("peak memory, 70 MiB engine", "peak memory, 7 MiB engine", 1.15, 1.0),
    ("launch, from the package", "floor", None, None),
    ("launch, sha256sum -c && exec", "floor", None, None),
    ("launch, PHP", "floor", None, None),
    ("launch, DotSlash", "floor", None, None),
    ("install, DotSlash", BY_HAND, None, None),
]


def program(name):
    found = shutil.which(name, path=f"{SCRIPTS}:{SEARCH_PATH}")
    return found or sys.exit(f"the benchmark needs {name}")


def engine_of_size(publisher, size):
    """Pad the sample engine with its own machine code, which compresses as a real binary does."""
    engine = publisher.engine()
    return (engine * (size // len(engine) + 1))[:size]


def first(app):
    """Return what a first install makes: the tree, the launchers and the cache."""
    return [app.tree, app.vendored.parent, app.path / "downloads"]


def commands(work, stack):
    """Return, by name, an app, a command to run in it, and folders to remove before each run."""
    publisher = Publisher(work / "releases", compile_engine(program("cc"), work))
    release = publisher.release(binary=engine_of_size(publisher, 7 * MIB))
    large = publisher.release(binary=engine_of_size(publisher, 70 * MIB), folder="large")
    authority = Authority(work / "tls")
    url, _ = stack.enter_context(nginx(program("nginx"), work / "nginx", publisher.path, authority))
    url = url.replace("//", f"//{USER}:{PASSWORD}@")
    env = base_environment(work / "home") | {
        "PYTHONPATH": None,
        "CURL_CA_BUNDLE": authority.path,
        "QUEEN_SUPERVISOR_CA_BUNDLE": authority.path,
        "QUEEN_SUPERVISOR_TRUSTED_ROOT": publisher.trusted_root,
        "QUEEN_SUPERVISOR_RELEASE_BASE_URL": url + "/v{version}",
    }
    plain, locked, fresh, fresh_locked, cached = apps = [App(work / name, env) for name in "abcde"]
    for app in apps:
        app.env["QUEEN_SUPERVISOR_CACHE_DIR"] = app.path / "downloads"
        app.write("composer.json", (laravel.SOURCE / "composer.json").read_text())
        app.write(".env", "".join(f"SETTING_{number}=value\n" for number in range(60)))
    for app in (locked, fresh_locked, cached):
        app.write("config/queen.php", published_config())
        app.queen("init").ok()
    locked.write(
        ".env", (plain.path / ".env").read_text() + "QUEEN_SUPERVISOR_INSTALL_PATH=engines\n"
    )
    for app in (plain, locked):
        app.install().ok()
        app.queen("vendor", "--python", PYTHON).ok()
    shutil.copy(locked.path / "bin/queen", plain.path / "queen")
    StateFolder(plain.state, stack).hold().status(
        configuration=configuration(heartbeat_timeout=3600)
    )

    digest, archive = sha256(release.binary), release.archive()
    archive_url, archive_digest = f"{url}/v0.6.0/{archive.name}", sha256(archive.read_bytes())
    plain.write("sums", f"{digest}  {plain.binary}\n")
    fresh.write("sums", f"{archive_digest}  out/archive\n")
    by_hand = f"mkdir out && curl -fsS -o out/archive {archive_url} && sha256sum -c sums"
    entry = {"size": archive.stat().st_size, "hash": "sha256", "digest": archive_digest}
    entry |= {"format": "tar.gz", "path": "queen-supervisor", "providers": [{"url": archive_url}]}
    tool = {"name": "engine", "platforms": {f"linux-{platform.machine()}": entry}}
    for app in (plain, fresh):
        app.write("tool", f"#!/usr/bin/env dotslash\n{json.dumps(tool)}")
        app.env["DOTSLASH_CACHE"] = app.path / "cache"

    install = [SCRIPTS / "queen", "supervisor-install"]
    dotslash = [program("dotslash"), "tool", "--version"]
    peak = [PYTHON, "-IS", "-c", PEAK, *install, "--manifest-sha256"]
    return {
        "floor": (
            plain,
            [PYTHON, "-IS", plain.write("floor.py", FLOOR), plain.binary, digest],
            None,
        ),
        "launch": (plain, [plain.vendored, "--version"], None),
        "launch, with a lock": (
            locked,
            [locked.vendored, "--version"],
            None,
        ),
        "launch, from the package": (plain, [SCRIPTS / "queen-supervisor", "--version"], None),
        "launch, sha256sum -c && exec": (
            plain,
            ["sh", "-c", f"sha256sum -c sums && exec {plain.binary} --version"],
            None,
        ),
        "launch, PHP": (
            plain,
            [program("php"), plain.write("launch.php", PHP), plain.binary, digest],
            None,
        ),
        "launch, DotSlash": (plain, dotslash, None),
        "unchanged install with a lock": (locked, install, None),
        "unchanged install with Sigstore": (plain, install, None),
        "bin/queen: supervisor status --check": (
            plain,
            [PYTHON, "queen", "supervisor", "status", "--check"],
            None,
        ),
        "bin/queen: install with a lock": (
            fresh_locked,
            [PYTHON, "bin/queen", "supervisor-install"],
            first(fresh_locked),
        ),
        "the next release, from the cache, with a lock": (cached, install, first(cached)[:-1]),
        "supervisor status --check": (
            plain,
            [SCRIPTS / "queen", "supervisor", "status", "--check"],
            None,
        ),
        BY_HAND: (
            fresh,
            ["sh", "-c", f"{by_hand} && tar -xzf out/archive -C out"],
            [fresh.path / "out"],
        ),
        "install with a pin": (fresh, [*install, "--manifest-sha256", release.pin], first(fresh)),
        "install with a lock": (fresh_locked, install, first(fresh_locked)),
        "install with Sigstore": (fresh, install, first(fresh)),
        "install, DotSlash": (fresh, dotslash, [fresh.path / "cache"]),
        "peak memory, 7 MiB engine": (fresh, [*peak, release.pin], first(fresh)),
        "peak memory, 70 MiB engine": (
            fresh,
            [*peak, large.pin, "--base-url", f"{url}/large"],
            first(fresh),
        ),
    }


def clear(stale):
    """DotSlash's cache needs the chmod."""
    for folder in filter(Path.exists, stale or []):
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
        shutil.rmtree(folder)


def measure(name, app, command, stale):
    """Return milliseconds, or for memory, MiB."""
    clear(stale)
    start = time.perf_counter()
    process = app.start(*command)
    out, err = process.communicate()
    elapsed = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"{name} failed: {out}{err}")
    return int(out.split()[-1]) / 1024 if name.startswith("peak") else elapsed * 1000


def profile(app, command, stale):
    """Run one of our commands under profiled.py, with the Python and flags that it would have."""
    clear(stale)
    if command[0] == app.vendored:
        return app.run(PYTHON, "-IS", PROFILED, *command).ok().err
    if command[0] == PYTHON:
        return app.run(PYTHON, "-IS", PROFILED, *command[1:]).ok().err
    return app.run(sys.executable, PROFILED, *command).ok().err


def medians(work):
    rng = random.Random(0)
    samples = {name: [] for name in work}
    for round_ in range(ROUNDS + 1):
        for name in rng.sample(list(work), len(work)):
            if round_ <= 5 or not name.startswith("peak"):
                samples[name].append(measure(name, *work[name]))
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


def report(median):
    """Print the table, and return each miss by its row's name."""
    machine = f"{platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, {ROUNDS} rounds\n")
    print("| Work | Median | Baseline | Ratio | Must reach | Aim |\n|---|--:|--:|--:|--:|--:|")
    missed = {}
    for name, baseline, limit, aim in ROWS:
        unit, ratio = "MiB" if name.startswith("peak") else "ms", median[name] / median[baseline]
        goals = f"{limit}x | {aim}x" if limit else " | "
        both = f"{median[name]:.1f} {unit} | {median[baseline]:.1f} {unit}"
        print(f"| {name} | {both} | {ratio:.2f}x | {goals} |")
        if limit and ratio > limit:
            missed[name] = f"{name}, at {ratio:.2f}x against {limit}x"
    return missed


def main():
    asked = os.environ.get("PROFILE")
    with tempfile.TemporaryDirectory(prefix="queen-bench-") as name, ExitStack() as stack:
        Path(name).chmod(0o755)
        work = commands(Path(name), stack)
        missed = report(medians(work))
        for name, _, limit, _ in ROWS:
            is_timed = limit and not name.startswith("peak")
            if is_timed and (name in missed or (asked and asked in name)):
                print(f"\nThe profile of {name}:\n{profile(*work[name])}")
    sys.exit(f"\nAbove the limit: {'; '.join(missed.values())}" if missed else 0)


if __name__ == "__main__":
    main()
