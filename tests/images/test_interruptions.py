"""`init` and `export` killed or failed at each change to the disk, and raced."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import needs
from support.app import SCRIPTS, finish, snapshot
from support.publisher import FOREIGN
from support.strace import calls_in, tracing

FAULTS = ("signal=KILL", "error=ENOSPC", "error=EIO")
# The disk is the same between two of these, so a kill at any other call leaves nothing new.
CHANGES = re.compile(r"write|fsync|fchmod|mkdir|rename|unlink|rmdir|flock|openat.*O_CREAT")


def contents(paths):
    return [path.read_bytes() if path.exists() else None for path in paths]


def interrupt(app, words, files, full, check=lambda: None):
    """Each of `files` must be old or new after any fault, and a second run must finish."""
    needs.program("strace")
    saved, log = shutil.copytree(app.path, app.path.with_name("saved")), app.path.with_name("trace")
    old = contents(files)

    def run(wrap=(), *, afresh=True):
        if afresh:
            shutil.rmtree(app.path)
            shutil.copytree(saved, app.path)
        return app.queen(*words, "--app-dir", app.path, wrap=wrap, cwd="/")

    run().ok()  # Warms the caches, which would otherwise shift the counts.
    run(tracing(log)).ok()
    calls, new, finished = calls_in(log, app.path), contents(files), snapshot(app.path)
    assert all(before != after for before, after in zip(old, new, strict=True))
    points = [(call, fault) for call in calls if CHANGES.match(call.line) for fault in FAULTS]
    if not full:
        renames = [(call, FAULTS[0]) for call in calls if call.name.startswith("rename")]
        points = renames + points[:: len(points) // 4 // 3 * 3 + 1]
    print(f"{len(points)} runs")
    for call, fault in points:
        result = run(tracing(log, f"{call.name}:{fault}:when={call.number}", calls=call.name))
        struck = [each.line for each in calls_in(log, app.path) if each[:2] == call[:2]]
        assert struck and struck[0].endswith(("(INJECTED)", "= ?")), call.line
        now = contents(files)
        assert all(file in pair for file, *pair in zip(now, old, new, strict=True)), call.line
        if result.code == 0:
            assert now == new, call.line
        elif "KILL" not in fault:
            assert result.err.startswith("error: ") and result.code != 70, result.err
        check()
        run(afresh=False).ok()
        assert snapshot(app.path) == finished, call.line


def test_init_survives_any_fault(app, release, full):
    interrupt(app, ["init", *release.pinned], [app.lock, app.path / "bin/queen"], full)


@pytest.mark.parametrize("is_upgrade", [*needs.in_full(False), True], ids=["first", "upgrade"])
def test_export_survives_any_fault(app, publisher, full, is_upgrade):
    needs.program("php")
    folder = app.path / "export"
    launcher = folder / "queen-supervisor"
    if is_upgrade:
        app.queen("export", folder, *publisher.release().pinned).ok()
    app.pin_client("0.7.0")

    def a_launcher_always_has_its_engine():
        if is_upgrade or launcher.exists():
            app.run(launcher, "--version", cwd="/").ok()

    words = ["export", folder, *publisher.release("0.7.0").pinned]
    files = [launcher, folder / "queen-supervisor.cdx.json"]
    interrupt(app, words, files, full, a_launcher_always_has_its_engine)


def test_inits_at_once_all_succeed(app, new_app, release):
    racing = [app.start(SCRIPTS / "queen", "init", *release.pinned) for _ in range(4)]
    for process in racing:
        finish(process).ok()
    alone = new_app("alone")
    alone.queen("init", *release.pinned).ok()
    assert snapshot(app.path) == snapshot(alone.path)


def test_exports_at_once_leave_one_of_them_whole(app, release, work, full):
    choices = [[], ["--target", FOREIGN]]

    def export(folder, more):
        app.queen("export", folder, *release.pinned, *more).ok()
        return folder

    whole = [snapshot(export(work / f"alone{n}", more)) for n, more in enumerate(choices)]
    for _ in range(20 if full else 2):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda more: export(work / "raced", more), choices * 2))
        assert snapshot(work / "raced") in whole
