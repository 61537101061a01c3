"""Launches against reinstalls and against a swapped ancestor, and installers against each other."""

import collections
import contextlib
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import needs
from support.app import SCRIPTS, chown_tree, finish, snapshot
from support.needs import STRANGER
from support.strace import tracing

SWAPPER = """
import ctypes, itertools
for other in itertools.cycle([b"unhashed", b"unhashed", b"theirs", b"theirs"]):
    assert ctypes.CDLL(None).renameat2(-100, b"storage", -100, other, 2) == 0
    __import__("time").sleep(0.002)
"""


@pytest.fixture
def launches(app, full):
    """Run the launches, and count what they print."""
    app.queen("vendor", "--python", needs.python("3")).ok()

    def launch(_):
        result = app.run(app.vendored, "--tag")
        return result.out.strip() or result.err.partition("[")[2].partition("]")[0]

    def launches():
        with ThreadPoolExecutor(2) as pool:
            return collections.Counter(pool.map(launch, range(10_000 if full else 60)))

    return launches


@contextlib.contextmanager
def repeating(action):
    done = threading.Event()

    def loop():
        count = 0
        while not done.is_set():
            action(count := count + 1)
        print(f"{count} times")

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(loop)
        try:
            yield
        finally:
            done.set()
        future.result()


@pytest.mark.parametrize("exchange", [True, False])
def test_no_launch_fails_during_reinstalls_with_other_bytes(
    app, publisher, launches, work, exchange
):
    releases = [publisher.release(tag=tag, folder=tag) for tag in ("even", "odd")]
    app.install(*releases[0].pinned).ok()
    wrap = []
    if not exchange:
        needs.program("strace")
        wrap = tracing(work / "trace", "renameat2:error=EINVAL", calls="renameat2")
    with repeating(lambda count: app.install(*releases[count % 2].pinned, wrap=wrap).ok()):
        seen = launches()
    print(seen)
    assert set(seen) == {"even", "odd"}


def test_a_swapped_ancestor_never_runs_unhashed_bytes(app, release, publisher, launches, stack):
    needs.root()
    app.use_tree(app.queens_tree)
    app.install(*release.pinned).ok()
    storage = app.tree.parent
    shutil.copytree(storage, app.path / "genuine")
    app.binary.write_bytes(publisher.engine(tag="unhashed"))
    shutil.copytree(storage, app.path / "unhashed")  # Root's own, with the genuine receipt.
    app.rewrite_binary_and_receipt(publisher.engine(tag="theirs"))
    chown_tree(storage.rename(app.path / "theirs"), STRANGER)
    (app.path / "genuine").rename(storage)
    app.path.chmod(0o777)
    swapper = app.start(needs.python("3"), "-IS", "-c", SWAPPER, user=STRANGER)
    stack.callback(finish, swapper)
    stack.callback(swapper.kill)
    seen = launches()
    print(seen)
    assert set(seen) == {"genuine", "binary.mismatch", "filesystem.owner"}


def test_32_installers_leave_one_tree_and_no_launch_sees_half_of_it(app, new_app, release, server):
    alone, seen = new_app("alone"), set()
    alone.install(*release.pinned).ok()
    install = (
        SCRIPTS / "queen",
        "supervisor-install",
        "--base-url",
        server.url,
        "--json",
        "--no-launcher",
    )

    def launch(_):
        result = app.launch("--tag")
        seen.add(
            "genuine"
            if result.out == "genuine\n"
            else result.fails(70, "unavailable.not_installed").out
        )

    with repeating(launch):
        installers = [app.start(*install, "--manifest-sha256", release.pin) for _ in range(32)]
        results = [finish(installer).ok().json for installer in installers]
    assert [result["changed"] for result in results].count(True) == 1
    assert len(server.requests) == 2 and seen
    assert snapshot(app.tree) == snapshot(alone.tree)


def test_parallel_mirrors_and_forced_installs_agree(app, release):
    commands = [["mirror", "copy"], ["supervisor-install", "--force"], ["prune", "--yes"], ["lock"]]
    running = [
        app.start(SCRIPTS / "queen", *words, *([] if "prune" in words else release.pinned))
        for words in commands * 4
    ]
    for process in running:
        finish(process).ok()
    app.queen("mirror", "copy", "--check").ok()
    app.queen("verify", "--manifest-sha256", release.pin).ok()
    assert len(os.listdir(app.tree / "0.6.0")) == 1
