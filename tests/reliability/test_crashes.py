"""Kill each writing command at each file-system call, and fail each call with ENOSPC and EIO.

Without --full, every 96th call is tried, and each rename is killed.
"""

import os
import re
import shutil

import pytest

from support import needs
from support.app import flip_a_byte, snapshot
from support.publisher import MANIFEST, NATIVE
from support.strace import calls_in, tracing

FAULTS = {"kill": "signal=KILL", "ENOSPC": "error=ENOSPC", "EIO": "error=EIO"}
STRIDE = 96
NO_EXCHANGE = ["renameat2:error=EINVAL"]
LOWER_LAYER = ["renameat2:error=EXDEV", "renameat:error=EXDEV:when=2"]


class Scenario:
    """A command, and the app as it was before. `units` are what must each be old or new."""

    def __init__(self, app, command, units, always=(), tags=None, outer=(), optional=None):
        self.app, self.units, self.always, self.tags = app, units, always, tags
        self.outer, self.optional, self.recovered = outer, optional, set()
        self.command = [*command, "--app-dir", app.path]
        self.log, self.saved = app.path.with_name("trace"), app.path.with_name("saved")
        shutil.copytree(app.path, self.saved, symlinks=True)
        self.old = self.visible()
        self.run().ok()  # Warms Python's caches, which would otherwise shift the counts.
        self.reset()
        self.run(tracing(self.log, *always)).ok()
        self.calls = calls_in(self.log, app.path)
        self.new, self.finished = self.visible(), self.everything()
        assert self.new != self.old

    def reset(self):
        shutil.rmtree(self.app.path)
        shutil.copytree(self.saved, self.app.path, symlinks=True)

    def run(self, wrap=()):
        return self.app.queen(*self.command, wrap=[*self.outer, *wrap], cwd="/")

    def visible(self):
        def content(path):
            successor = path.with_name(f".next-{path.name}")
            path = successor if successor.exists() else path
            return snapshot(path) if path.is_dir() else path.read_bytes() if path.exists() else None

        return [content(unit) for unit in self.units]

    def everything(self):
        return snapshot(self.app.path), {
            path: path.lstat().st_uid for path in self.app.path.rglob("*")
        }

    def survives(self, call, fault):
        self.reset()
        injection = f"{call.name}:{fault}:when={call.number}"
        names = ",".join({call.name, *(other.partition(":")[0] for other in self.always)})
        result = self.run(tracing(self.log, *self.always, injection, calls=names))
        struck = [c.line for c in calls_in(self.log, self.app.path) if c[:2] == call[:2]]
        assert struck and struck[0].endswith(("(INJECTED)", "= ?")), "the fault did not strike"
        now = self.visible()
        assert all(unit in pair for unit, *pair in zip(now, self.old, self.new, strict=True))
        if result.code == 0:
            assert now == self.new
        elif "KILL" not in fault:
            assert result.err.startswith("error: ") and result.code != 70, result.err
        if self.units[-1].name == MANIFEST and now[-1]:
            assert now == self.new, "the manifest must come last"
        # Most faults leave what another has left, apart from the random name of a scratch folder.
        rows = (str(row) for part in self.everything() for row in part.items())
        state = tuple(sorted(re.sub(r"(?<=\.scratch-)\w+", "", row) for row in rows))
        if state not in self.recovered:
            self.recovers(now)
            self.recovered.add(state)

    def recovers(self, now):
        if self.tags:
            launch = self.app.launch("--tag", env={"QUEEN_SUPERVISOR_TRUSTED_OWNER": needs.WORKER})
            assert launch.out.strip() == self.tags[now == self.new], launch.err
        self.run().ok()
        if self.optional:  # Whatever a fault left in the cache, the next release installs.
            shutil.rmtree(self.app.tree)
            self.run().ok()
            assert self.visible() == self.new
        else:
            assert self.everything() == self.finished


def install(app, publisher, before, always=(), more=()):
    if before:
        app.install(*publisher.release(tag="old", folder="old").pinned).ok()
    release = publisher.release(tag="new")
    if before == "damaged":
        app.install(*release.pinned).ok()
        flip_a_byte(app.binary)
    tags = ("old" if before == "whole" else "", "new")
    command = ["supervisor-install", *release.pinned, "--no-launcher", *more]
    return Scenario(app, command, [app.folder()], always, tags)


def download(app, publisher, serve):
    """The cache is put in the app, where the faults strike."""
    release, cache = publisher.release(), app.path / "cache"
    command = ["supervisor-install", "--base-url", serve(release.path).url, "--cache-dir", cache]
    return Scenario(
        app,
        [*command, "--manifest-sha256", release.pin, "--no-launcher"],
        [app.folder()],
        tags=("", "genuine"),
        optional=cache,
    )


def for_an_owner(app, publisher):
    needs.commands_for_other_users()
    app.use_tree(app.queens_tree)
    return install(app, publisher, None, more=["--owner", needs.WORKER])


def lock(app, publisher):
    app.queen("lock", *publisher.release().pinned).ok()
    app.pin_client("0.7.0")
    return Scenario(app, ["lock", *publisher.release("0.7.0").pinned], [app.lock])


def mirror(app, publisher):
    release, copy = publisher.release(), app.path / "mirror"
    names = sorted(os.listdir(release.path), key=lambda name: name == MANIFEST)
    return Scenario(
        app, ["mirror", copy, *release.pinned], [copy / "v0.6.0" / name for name in names]
    )


def vendor(app, publisher):
    app.write("vendor/bin/queen-supervisor", "<?php // Proxy PHP file generated by Composer")
    return Scenario(app, ["vendor"], [app.vendored, app.service_launcher])


def prune(app, publisher):
    versions = ("0.4.0", "0.5.0", "0.6.0")
    for version in versions:
        app.pin_client(version)
        app.install(*publisher.release(version).pinned).ok()
    folders = [app.folder(version, NATIVE) for version in versions]
    # It reads /proc, where other processes would shift the counts.
    alone = ["unshare", "--map-current-user", "--pid", "--fork", "--mount-proc"]
    if app.run(*alone, "true").code:
        pytest.skip("needs to create namespaces")
    return Scenario(app, ["prune", "--yes"], folders, tags=("genuine", "genuine"), outer=alone)


SCENARIOS = {
    "first install": lambda *given: install(*given, None),
    "reinstall": lambda *given: install(*given, "whole"),
    "repair": lambda *given: install(*given, "damaged"),
    "reinstall without exchange": lambda *given: install(*given, "whole", NO_EXCHANGE),
    "reinstall over a lower layer": lambda *given: install(*given, "whole", LOWER_LAYER),
    "download": download,
    "for an owner": for_an_owner,
    "lock": lock,
    "mirror": mirror,
    "vendor": vendor,
    "prune": prune,
}


@pytest.fixture(params=SCENARIOS)
def scenario(request, app, publisher):
    needs.program("strace")
    if request.param == "download":
        return download(app, publisher, request.getfixturevalue("serve"))
    return SCENARIOS[request.param](app, publisher)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_fault_leaves_old_or_new_and_a_rerun_finishes(scenario, fault, full, record_property):
    taken = {injection.partition(":")[0] for injection in scenario.always}
    if scenario.optional:
        taken |= {"read", "write"}  # A socket makes their number vary from run to run.
    calls = [call for call in scenario.calls if call.name not in taken]  # One injection a name.
    start = STRIDE // len(FAULTS) * list(FAULTS).index(fault)
    if not full:
        renames = [call for call in calls if "rename" in call.name and start == 0]
        calls = [c for n, c in enumerate(calls) if n % STRIDE == start or c in renames]
    assert calls
    record_property("points", len(calls))
    for call in calls:
        try:
            scenario.survives(call, FAULTS[fault])
        except AssertionError as error:
            error.add_note(f"at {call.line}")
            raise
    record_property("states", len(scenario.recovered))


def test_a_disk_error_in_the_launchers_trial_is_not_blamed_on_its_python(app, publisher):
    needs.program("strace")
    scenario = vendor(app, publisher)
    reads = (call for call in scenario.calls if call.name == "openat" and "O_RDONLY" in call.line)
    scenario.survives(next(call for call in reads if ".partial" in call.line), FAULTS["EIO"])
    assert scenario.visible() == scenario.new


def test_data_is_synced_before_the_rename_and_the_folder_after_it(scenario):
    unsynced, published = set(), 0
    for call in scenario.calls:
        if " = -1 " in call.line:
            continue
        if call.name == "write":
            unsynced.add(call.paths[0])
        elif call.name == "openat" and "O_CREAT" in call.line and "/.scratch-" in call.paths[0]:
            unsynced |= {call.paths[0], os.path.dirname(call.paths[0])}
        elif call.name == "mkdirat":
            unsynced.add(os.path.dirname(call.paths[0]))
        elif call.name == "fsync":
            unsynced.discard(call.paths[0])
        elif call.name.startswith("rename"):
            assert unsynced == set(), f"before {call.line}"
            unsynced.add(os.path.dirname(call.paths[1]))
            published += 1
    assert published and unsynced == set()
