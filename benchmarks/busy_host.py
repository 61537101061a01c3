"""Measure a restart, and our commands on a crowded host, under real systemd with real workers.

Run it as root with `make bench`. It names each missed limit, and then exits with 1.
"""

import json
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest

from support.app import eventually
from support.host import Host
from support.laravel import Jobs
from support.publisher import Publisher, compile_engine
from support.recipes import ORIGIN, Developer

RUNS = int(os.environ.get("RUNS", "5"))
SITE, USER, UNIT = "/srv/shop", "shop", "queen-supervisor"
LIVE, LOGS, UNITS = f"{SITE}/current", f"{SITE}/shared/storage/logs", "/etc/systemd/system"
PROFILED = f"{sys.executable} {Path(__file__).with_name('profiled.py')} /usr/local/bin/queen"

MORE_PAUSE, MORE_BOOTS, CPU_SECONDS = 1.5, 4, 2
# The largest size may cost this much more than the line through the other two predicts.
ABOVE_LINEAR = 1.25
# Sites, releases and units. All the releases are the measured site's, which is the worst case.
SIZES = [(5, 50, 30), (25, 250, 150), (50, 500, 300)]
COMMANDS = {
    "service systemd --install --dry-run": "root",
    "supervisor restart --dry-run": USER,
    "doctor": "root",
    "supervisor status": USER,
}
RESTARTS = {"queen supervisor restart": USER, f"systemctl restart {UNIT}": "root"}
LONG_JOB_SECONDS, MORE_WITH_OVERLAP = 20, 1
# What happens during a long job. The first is what the last is compared with.
DURING = {
    "no restart": "true",
    "restart": "queen supervisor restart",
    "restart --overlap": "queen supervisor restart --overlap",
}

# A minute of jobs that take 20 ms, and record when they end.
STREAM = "php artisan job:push stream --count=3000 --seconds=0.001 --php='return microtime(true);'"
# Enough for four workers throughout a restart.
SLOW_STREAM = STREAM.replace("0.001", "0.1")
NO_STREAM = "redis-cli del shop:queues:default{,:notify}"
COUNT_BOOTS = f"file_put_contents('{LOGS}/boots', '.', FILE_APPEND);"


def set_up(work, stack):
    """Return a host with one site, whose workers are ready."""
    host = Host(work, stack)
    developer = Developer(host, Publisher(work / "releases", compile_engine("cc", work)), "pin")
    bootstrap = developer.path / "bootstrap/app.php"
    bootstrap.write_text(bootstrap.read_text().replace("<?php", f"<?php {COUNT_BOOTS}"))
    developer.commit()
    host.add_user(USER)
    host.write(
        f"{SITE}/shared/.env",
        f"APP_NAME=shop\nQUEEN_SUPERVISOR_RELEASE_BASE_URL={developer.source}\n"
        "QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-shop\n",
    )
    host.sh(f"chown -R {USER}: {SITE}").ok()
    deploy = f"""
        git clone -q {ORIGIN} releases/1; ln -s releases/1 current; cd releases/1
        mv storage {SITE}/shared; ln -s ../../shared/storage ../../shared/.env .
        composer install; queen supervisor-install; php artisan config:cache"""
    host.sh(deploy, USER, SITE).ok()
    host.sh(f"queen service systemd --install --user {USER}", cwd=LIVE).ok()
    return host


def stream(host):
    """Return the jobs of the stream that have ended."""
    lines = host.path(f"{LOGS}/jobs.log").read_text().split("\n")[:-1]
    return [job for job in map(json.loads, lines) if job["result"]]


def longest_pause(host):
    """End the stream, and return the longest time between two of its jobs, in seconds."""
    host.sh(NO_STREAM).ok()
    times = sorted(job["result"] for job in stream(host))
    return max(second - first for first, second in pairwise(times))


def one_restart(host, command, user):
    """Return the longest time between two jobs, in seconds, and the number of boots of the app."""
    host.sh(f"{NO_STREAM}; {STREAM}; : > {LOGS}/jobs.log", USER, LIVE).ok()
    old = eventually(lambda: stream(host))[0]["pid"]
    (boots := host.path(f"{LOGS}/boots")).write_text("")
    host.sh(command, user, LIVE).ok()
    eventually(lambda: stream(host)[-1]["pid"] != old)
    return longest_pause(host), len(boots.read_text())


def around_a_long_job(host, command):
    """Return the longest time between two short jobs, while one of two workers has a long one."""
    long = f"php artisan job:push long --seconds={LONG_JOB_SECONDS}"
    host.sh(f"{NO_STREAM}; {long}; {SLOW_STREAM}; : > {LOGS}/jobs.log", USER, LIVE).ok()
    eventually(lambda: stream(host))
    host.sh(command, USER, LIVE).ok()
    Jobs(host.path(f"{SITE}/shared/storage")).finished("long")
    count = len(stream(host))
    eventually(lambda: len(stream(host)) > count)
    return longest_pause(host)


def long_jobs(host):
    """Print the figures, and yield each miss."""
    two = f"echo QUEUE_MAX_PROCESSES=2 >> {SITE}/shared/.env; php artisan config:cache"
    host.sh(f"{two}; queen supervisor restart", USER, LIVE).ok()
    runs = [[around_a_long_job(host, each) for each in DURING.values()] for _ in range(RUNS)]
    print(f"| {RUNS} runs with a {LONG_JOB_SECONDS} s job | No job is taken for | Least | Most |")
    print("|---|--:|--:|--:|")
    medians = []
    for name, pauses in zip(DURING, zip(*runs, strict=True), strict=True):
        medians.append(statistics.median(pauses))
        print(f"| {name} | {medians[-1]:.2f} s | {min(pauses):.2f} s | {max(pauses):.2f} s |")
    print(f"| --overlap adds | {(more := medians[-1] - medians[0]):.2f} s | | |")
    print(f"| the limit | {MORE_WITH_OVERLAP} s | | |\n", flush=True)
    if more > MORE_WITH_OVERLAP:
        yield f"--overlap takes no job for {more:.2f} s more, against {MORE_WITH_OVERLAP} s"


def restarts(host):
    """Print the figures, and yield each miss."""
    runs = [[one_restart(host, *each) for each in RESTARTS.items()] for _ in range(RUNS)]
    print(f"| {RUNS} restarts | No job is taken for | Least | Most | Boots of the app |")
    print("|---|--:|--:|--:|--:|")
    figures = []
    for command, results in zip(RESTARTS, zip(*runs, strict=True), strict=True):
        pauses, boots = zip(*results, strict=True)
        median = statistics.median(pauses)
        figures.append((median, max(boots)))
        spread = f"{min(pauses):.2f} s | {max(pauses):.2f} s"
        print(f"| {command} | {median:.2f} s | {spread} | {max(boots)} |")
    pause, boots = (ours - bare for ours, bare in zip(*figures, strict=True))
    print(f"| ours adds | {pause:.2f} s | | | {boots} |")
    print(f"| the limit | {MORE_PAUSE} s | | | {MORE_BOOTS} |\n", flush=True)
    if pause > MORE_PAUSE:
        journal = host.sh(f"journalctl -u {UNIT} -o short-precise -n 40").out
        print(f"The unit's log of the last restarts:\n{journal}")
        yield f"a restart takes no job for {pause:.2f} s more, against {MORE_PAUSE} s"
    if boots > MORE_BOOTS:
        yield f"the check boots the app {boots} times, against {MORE_BOOTS}"


def grow(host, sites, releases, units):
    """The other sites have our unit and one release each, and are not started."""
    script = f"""
        for n in $(seq {releases}); do
            [ -e {SITE}/releases/$n ] || cp -a {SITE}/releases/1 {SITE}/releases/$n
        done
        for n in $(seq 2 {sites}); do
            [ ! -e {SITE}$n ] || continue
            mkdir -p {SITE}$n/releases; cp -a {SITE}/releases/1 {SITE}$n/releases
            cp -a {SITE}/shared {SITE}/current {SITE}$n; chown -R {USER}: {SITE}$n
            sed -i "s|queen-shop|&$n|" {SITE}$n/{{shared/.env,current/bootstrap/cache/config.php}}
            sed "s|[/-]shop|&$n|g" {UNITS}/{UNIT}.service > {UNITS}/queen-shop$n.service
        done
        n=$(systemctl list-unit-files --type=service --no-legend | wc -l)
        while ((n++ < {units})); do
            printf '[Service]\\nExecStart=/bin/sleep %s\\n' $n > {UNITS}/other$n.service
        done
        systemctl daemon-reload"""
    host.sh(script).ok()


def cost(host, command, user):
    """Return the median seconds of CPU, with the children's, and on the clock."""
    timed = f"TIMEFORMAT='%U %S %R'; time queen {command}"
    runs = [host.sh(timed, user, LIVE).ok().err.split()[-3:] for _ in range(RUNS)]
    cpu = statistics.median(float(user) + float(system) for user, system, _ in runs)
    return cpu, statistics.median(float(clock) for _, _, clock in runs)


def crowding(host):
    """Print the figures, and yield each miss."""
    costs = {command: [] for command in COMMANDS}
    for size in SIZES:
        grow(host, *size)
        for command, user in COMMANDS.items():
            costs[command].append(cost(host, command, user))
    sizes = " | ".join("{} sites, {} releases, {} units".format(*size) for size in SIZES)
    print(f"| CPU time | {sizes} | Of linear | On the clock |\n|---|--:|--:|--:|--:|--:|")
    few, more, most = (size[0] for size in SIZES)
    missed = {}
    for command, ((small, _), (middle, _), (large, clock)) in costs.items():
        linear = middle + max(middle - small, 0) * (most - more) / (more - few)
        seconds = " | ".join(f"{each:.2f} s" for each in (small, middle, large))
        print(f"| {command} | {seconds} | {large / linear:.2f}x | {clock:.2f} s |")
        if large > CPU_SECONDS or large > ABOVE_LINEAR * linear:
            missed[command] = f"{command}, at {large:.2f} s and {large / linear:.2f}x of linear"
    print(f"| the limit | | | {CPU_SECONDS} s | {ABOVE_LINEAR}x | |\n", flush=True)
    for command, miss in missed.items():
        profile = host.sh(f"{PROFILED} {command}", COMMANDS[command], LIVE).err
        print(f"The profile of {command}:\n{profile}")
        yield miss


def main():
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="queen-host-") as name, ExitStack() as stack:
        Path(name).chmod(0o755)
        host = set_up(Path(name).resolve(), stack)
        missed = [*restarts(host), *long_jobs(host), *crowding(host)]
    sys.exit(f"Above the limit: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as reason:
        print(f"Restarts and the crowded host were not measured: that {reason}.")
