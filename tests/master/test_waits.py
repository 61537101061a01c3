"""`status --check --wait` passes only for workers that have proved themselves."""

import subprocess

import pytest

from queen_installer.master.checks import Check, Steady
from queen_installer.master.health import Health
from queen_installer.master.status import Status
from support import sample_master_recordings as recordings
from support.app import SCRIPTS, finish
from support.sample_master import give_artisan, make_workers_exit

NO_DEPTH = ("queue_depth_unavailable",)


def wait(app, seconds, *options):
    return app.queen("supervisor", "status", "--check", "--wait", seconds, *options)


def look(word, beat):
    """A recorded status, by its name. After `+`, a change to each pool; after `@`, its instance."""
    word, _, instance = word.partition("@")
    name, _, change = word.partition("+")
    document = recordings.load(f"engine/status-{name}.json") | {"instance_id": instance or "a"}
    changes = {"idle": {"desired": 0, "running": 0}, "recycling": {"running": 0}}
    for pool in document["pool_status"]:
        pool |= changes.get(change, {})
    return Health(Status(document, document, document["updated_at_epoch"], beat), {})


@pytest.mark.parametrize(
    ("beats", "ignored", "passes"),
    [
        ("first-write running running running", (), True),
        ("running running", (), False),
        ("running+idle running+idle running+idle", (), True),
        ("running running+recycling running", (), True),
        ("running running running+recycling", (), False),
        ("running running running@b", (), False),
        ("running terminating running running", (), False),
        ("running running crash-loop-probe", (), False),
        ("running crash-loop-probe crash-loop-backoff crash-loop-5 crash-loop-5", (), False),
        ("crash-loop-5 running crash-loop-probe", (), False),
        ("running crash-loop-probe crash-loop-probe crash-loop-probe", (), True),
        ("broker-down broker-down broker-down", (), False),
        ("first-write broker-hung broker-hung", NO_DEPTH, False),
        ("first-write broker-hung broker-hung broker-hung", NO_DEPTH, True),
        ("first-write first-write first-write first-write", NO_DEPTH, True),
        ("paused just-continued running running", NO_DEPTH, False),
    ],
)
def test_recorded_heartbeats(beats, ignored, passes):
    steady = Steady(Check(readiness=True, ignored=ignored))
    # Each is seen several times, which must count as once.
    looks = [look(word, beat) for beat, word in enumerate(beats.split()) for _ in range(3)]
    reasons = [steady.why_not(health) for health in looks]
    assert all(reasons[:-3]) and (reasons[-1] is None) == passes


def test_workers_that_all_crash_never_pass(app, run_master):
    give_artisan(app, {"restart_backoff": 0}, poll_interval=0.3)
    make_workers_exit(app, 1)
    run_master(app)
    wait(app, 2).fails(1, "check.failed", "the workers of default/default keep crashing")


def test_workers_that_recycle_pass(app, run_master):
    give_artisan(app)
    make_workers_exit(app, 0)
    run_master(app)
    wait(app, 30, "--check-capacity").ok()


def test_with_a_hung_broker_it_waits_for_the_workers(app, run_master):
    give_artisan(app, http_timeout=0.6)
    app.write("storage/broker", "hung")
    run_master(app)
    passed = wait(app, 30, "--ignore", *NO_DEPTH, "--json").ok().json
    assert passed["pool_status"][0]["running"] == 1 and not passed["ready"]


def test_a_master_that_has_stopped_beating_does_not_pass(app, state):
    app.queen("supervisor", "status", "--check").ok()
    app.queen("supervisor", "status", "--check-liveness", "--wait").ok()
    wait(app, 0.3).fails(1, "check.failed", "two heartbeats")


def test_it_outlasts_a_directory_that_is_absent_or_not_yet_private(app, run_master):
    give_artisan(app)
    wait(app, 0.1).fails(1, "state.missing")
    app.state.mkdir(0o755)
    waiting = app.start(SCRIPTS / "queen", "supervisor", "status", "--check", "--wait")
    wait(app, 0.1).fails(1, "state.unsafe", "chmod")
    with pytest.raises(subprocess.TimeoutExpired):
        waiting.wait(0.2)
    app.state.chmod(0o700)
    run_master(app)
    finish(waiting).ok()
