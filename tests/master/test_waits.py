"""`status --check --wait` passes only for workers that have proved themselves."""

import json
import subprocess

import pytest

from queen_installer.master.processes import is_in_its_loop
from support import needs
from support.app import SCRIPTS, eventually, finish
from support.sample_master import give_artisan, make_workers_exit

NO_DEPTH = ("queue_depth_unavailable",)


def wait(app, seconds, *options):
    return app.queen("supervisor", "status", "--check", "--wait", seconds, *options)


def test_workers_that_all_crash_never_pass(app, run_master):
    give_artisan(app, {"restart_backoff": 0}, poll_interval=0.3)
    make_workers_exit(app, 1)
    run_master(app)
    wait(app, 2).fails(1, "check.failed", "the workers of default/default keep crashing")


def test_workers_that_recycle_pass(app, run_master):
    give_artisan(app)
    make_workers_exit(app, 0)
    run_master(app)
    assert "keep changing" in wait(app, 30, "--check-capacity").ok().err


def test_with_a_hung_broker_it_waits_for_the_workers(app, run_master):
    give_artisan(app, http_timeout=0.6)
    app.write("storage/broker", "hung")
    run_master(app)
    passed = wait(app, 30, "--ignore", *NO_DEPTH, "--json").ok().json
    assert passed["pool_status"][0]["running"] == 1 and not passed["ready"]


def test_a_master_that_has_stopped_beating_does_not_pass(app, state):
    app.queen("supervisor", "status", "--check").ok()
    app.queen("supervisor", "status", "--check-liveness", "--wait").ok()
    wait(app, 0.3).fails(1, "check.failed", "to finish booting")


def test_it_outlasts_a_directory_that_is_absent_or_not_yet_private(app, run_master):
    give_artisan(app)
    wait(app, 0.1).fails(1, "state.missing")
    app.state.mkdir(0o755)
    waiting = app.start(SCRIPTS / "queen", "supervisor", "status", "--check", "--wait")
    wait(app, 0.1).fails(1, "state.unsafe", "has mode 0755")
    with pytest.raises(subprocess.TimeoutExpired):
        waiting.wait(0.2)
    app.state.chmod(0o700)
    run_master(app)
    finish(waiting).ok()


def test_a_worker_that_is_still_booting_proves_nothing(app, run_master):
    give_artisan(app, sample_boot_seconds=600)
    run_master(app)
    eventually(lambda: app.queen("supervisor", "status", "--check").code == 0)
    wait(app, 1).fails(1, "check.failed", "no worker of default has been seen to finish booting")


def test_nothing_is_known_of_another_command_and_one_that_has_gone_is_in_no_loop():
    needs.linux()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        eventually(lambda: is_in_its_loop(other.pid) is None)
    assert is_in_its_loop(other.pid) is False


def test_queues_that_wait_their_turn_fail_queens_check_but_not_the_alert(app, run_master):
    queues = [f"q{number}" for number in range(6)]
    give_artisan(app, {"queues": queues, "balance": "auto", "balance_cooldown": 600})
    app.write("storage/broker", json.dumps(dict.fromkeys(queues, 1)))
    run_master(app)
    assert "min_processes_per_queue" in wait(app, 50, "-q").ok().err
    app.queen("supervisor", "status", "--check").fails(1, "check.failed", "pool_zero_capacity")
    app.queen("supervisor", "continue", "--wait", "30").ok()
