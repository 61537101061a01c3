"""Deploy to 100 hosts at once, from a mirror that takes 10 requests a second and refuses the rest.

Run it with `make bench`. It exits with 1 unless every install succeeds, within three times the
time that the mirror's limit imposes on the requests that they need.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from bench import MIB, engine_of_size, program

from support.app import SCRIPTS, App, base_environment, finish
from support.nginx import PASSWORD, USER, nginx
from support.publisher import VERSION, Publisher, compile_engine
from support.servers import Authority

HOSTS = int(os.environ.get("HOSTS", "100"))
REQUESTS_A_SECOND, LIMIT = 10, 3


def new_host(work, name, env):
    """Each has a home of its own, so that none gains from another's cache."""
    app = App(work / name, base_environment(work / name) | env)
    app.pin_client(VERSION)
    return app


def deploy(work, release, options, lock):
    """Return the failures, the seconds taken, and the status of each request."""
    authority = Authority(work / "tls")
    env = {"PYTHONPATH": None, "QUEEN_SUPERVISOR_CA_BUNDLE": authority.path}
    hosts = [new_host(work, f"host{number}", env) for number in range(HOSTS)]
    for host in hosts if lock else []:
        host.lock.write_bytes(lock)
    mirror = nginx(program("nginx"), work / "nginx", release.path, authority, REQUESTS_A_SECOND)
    with mirror as (url, log):
        url = url.replace("//", f"//{USER}:{PASSWORD}@")
        command = (SCRIPTS / "queen", "supervisor-install", "--base-url", url, *options)
        start = time.perf_counter()
        results = [finish(process, 600) for process in [host.start(*command) for host in hosts]]
        seconds = time.perf_counter() - start
    statuses = [line.split()[8] for line in log.read_text().splitlines()]
    return [result.err for result in results if result.code], seconds, statuses


def main():
    problems = []
    print("| Installs | Succeeded | Took | The limit imposes | Ratio | Must reach | Refused |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory(prefix="queen-crowd-") as name:
        work = Path(name)
        publisher = Publisher(work / "releases", compile_engine(program("cc"), work))
        release = publisher.release(binary=engine_of_size(publisher, 7 * MIB))
        author = new_host(work, "author", {"PYTHONPATH": None})
        author.queen("lock", *release.pinned).ok()
        for way, files, options, lock in (
            ("pin", 2, ["--manifest-sha256", release.pin], None),
            ("lock", 1, [], author.lock.read_bytes()),
        ):
            (work / way).mkdir()
            failures, seconds, statuses = deploy(work / way, release, options, lock)
            imposed = HOSTS * files / REQUESTS_A_SECOND
            print(
                f"| {HOSTS} with a {way} | {HOSTS - len(failures)} | {seconds:.1f} s "
                f"| {imposed:.0f} s | {seconds / imposed:.2f}x | {LIMIT}x "
                f"| {statuses.count('503')} requests |"
            )
            problems += failures[:1]
            if seconds > LIMIT * imposed:
                problems.append(f"Above the limit: installs with a {way}")
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
