"""Controls, against a master that exits on any bad one."""

import calendar
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

from support import needs, sample_master
from support import sample_master_recordings as recordings
from support.app import SCRIPTS, eventually, finish
from support.needs import WORKER
from support.sample_master import finish_job, give_artisan, start_job
from support.state import INSTANCE, configuration, in_terminal, pool

# Runs the real command many times in one process, which keeps the pressure on the locks high.
CALLER = """
import contextlib, io, json, random, sys
from queen_installer.cli.main import main
rng, count = random.Random(sys.argv[1]), int(sys.argv[2])
for _ in range(count):
    words = rng.choice([["pause", "--wait", "0"], ["continue"], ["status", "--check-liveness"]])
    sys.argv = ["queen", "supervisor", *words, "--json"]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main()
    print(out.getvalue(), end="")
"""


@pytest.fixture
def start_master(app, run_master):
    give_artisan(app)

    def start(user=None):
        if user:
            os.chown(app.path / "storage", user, user)
        process = run_master(app, user=user)
        control(app, "status", "--check", "--wait", "30").ok()
        return process

    return start


def control(app, *words):
    return app.queen("supervisor", *words)


def start_waiting(app, command):
    return app.start(SCRIPTS / "queen", "supervisor", command, "--wait", "--json")


def state_is(app, name):
    return control(app, "status", "--json").json["state"] == name


def test_pause_waits_for_the_job_and_continue_for_the_workers(app, start_master):
    start_master()
    start_job(app)
    pausing = start_waiting(app, "pause")
    eventually(lambda: state_is(app, "paused"))
    control(app, "pause", "--wait", "0.3").fails(1, "control.timeout", "default/default")
    assert pausing.poll() is None
    finish_job(app)
    assert finish(pausing).ok().json["applied"] and app.events()[-1] == "job finished"
    control(app, "status", "--check").fails(1, "check.failed", "supervisor continue")
    control(app, "continue", "--wait").ok()
    assert control(app, "status", "--json").json["pool_status"][0]["running"] == 1


def test_continue_does_not_return_before_the_first_poll(app, state):
    waiting = start_waiting(app, "continue")
    eventually((app.state / "control.json").exists)
    with state.control_lock():
        state.status(pool_status=[pool(running=0, pids=[], depth=None)])
        (app.state / "control.json").unlink()
    with pytest.raises(subprocess.TimeoutExpired):
        waiting.wait(0.3)
    state.status(pool_status=[pool(depth=None)])
    finish(waiting).ok()


def test_terminate_waits_for_the_drain_even_one_that_has_begun(app, start_master):
    master = start_master()
    start_job(app)
    first = start_waiting(app, "terminate")
    eventually(lambda: state_is(app, "terminating"))
    second = start_waiting(app, "terminate")
    control(app, "terminate").fails(1, "control.not_live", "already stopping")
    control(app, "pause", "--wait").fails(1, "control.not_live", "already stopping")
    shown = in_terminal(app, "supervisor", "terminate", "--wait", "1.3")
    assert "Waiting (1 s): the workers of default/default are still" in shown
    assert first.poll() is None and second.poll() is None
    finish_job(app)
    assert finish(first).ok().json["nonce"] and finish(second).ok().json["nonce"] is None
    assert app.events()[-1] == "job finished" and master.wait(30) == 0
    control(app, "terminate").fails(1, "control.not_live")


def test_verify_sees_what_a_scripted_master_runs(app, publisher, stack):
    release = publisher.release(binary=sample_master.engine())
    give_artisan(app)
    app.install(*release.pinned).ok()
    master = app.start(SCRIPTS / "queen-supervisor")
    stack.callback(finish, master)
    stack.callback(master.kill)
    control(app, "status", "--check", "--wait").ok()
    app.queen("verify", "--running", "--manifest-sha256", release.pin).ok()


def test_a_control_has_queens_keys_and_is_dated_no_later_than_the_heartbeat(app, state):
    heartbeat = int(time.time()) - 3
    state.status(updated_at_epoch=heartbeat)
    control(app, "pause").ok()
    ours = json.loads((app.state / "control.json").read_text())
    assert (ours["requested_at_epoch"], ours["expires_at_epoch"]) == (heartbeat, heartbeat + 3600)
    assert calendar.timegm(time.strptime(ours["requested_at"], "%Y-%m-%dT%H:%M:%SZ")) == heartbeat
    theirs = recordings.load("php/control.json")
    assert {k: type(v) for k, v in ours.items()} == {k: type(v) for k, v in theirs.items()}


def test_a_control_that_would_be_born_expired_is_not_written(app, state):
    old = int(time.time()) - 40
    state.status(updated_at_epoch=old, configuration=configuration(control_ttl=30))
    control(app, "pause").fails(1, "control.not_live", "would expire")
    assert not (app.state / "control.json").exists()


def test_a_pending_control_is_never_overwritten(app, state):
    state.status(without=["configuration"])
    control(app, "pause").ok()
    pending = (app.state / "control.json").read_text()
    written = json.loads(pending)
    assert written["expires_at_epoch"] - written["requested_at_epoch"] == 3600
    control(app, "terminate").fails(1, "control.pending")
    control(app, "terminate", "--wait", "0.3").fails(1, "control.pending")
    assert (app.state / "control.json").read_text() == pending


def test_a_control_that_has_no_effect_in_time_says_so(app, state):
    control(app, "terminate", "--wait", "0.3").fails(1, "control.timeout", "still pending")
    (app.state / "control.json").unlink()
    control(app, "continue", "--wait", "0.3").fails(1, "control.timeout")


def replace_master(state):
    with state.control_lock():
        state.write("supervisor.lock", {"pid": 100, "instance_id": "fresh"})
        state.status(instance_id="fresh")


@pytest.mark.parametrize(("command", "code"), [("terminate", 0), ("pause", 1)])
def test_a_control_that_its_master_never_read_is_not_left_for_the_next(app, state, command, code):
    waiting = app.start(SCRIPTS / "queen", "supervisor", command, "--wait")
    eventually((app.state / "control.json").exists)
    assert json.loads((app.state / "control.json").read_text())["instance_id"] == INSTANCE
    replace_master(state)
    assert finish(waiting).code == code
    assert not (app.state / "control.json").exists()


def test_a_master_survives_a_thousand_parallel_calls_from_root_and_its_user(app, start_master):
    needs.commands_for_other_users()
    master = start_master(WORKER)
    users = [None, WORKER] * 4
    logs = [app.path / f"caller-{seed}" for seed in range(len(users))]
    callers = []
    for seed, (user, log) in enumerate(zip(users, logs, strict=True)):
        with open(log, "w") as out:
            callers.append(
                app.start(sys.executable, "-c", CALLER, seed, 125, user=user, stdout=out)
            )
    for caller in callers:
        finish(caller).ok()
    answers = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    assert len(answers) == 1000
    assert {answer["error"]["code"] for answer in answers if "error" in answer} <= {
        "control.pending"
    }
    assert all(answer["live"] for answer in answers if "live" in answer)
    sent = sorted(answer["command"] for answer in answers if "nonce" in answer)
    control(app, "terminate", "--wait").ok()
    assert len(sent) > 10 and master.wait(30) == 0
    assert sorted(re.findall("obeying (pause|continue)", master.stderr.read())) == sent
    assert {path.stat().st_uid for path in app.state.glob("*.lock")} == {WORKER}


def test_probes_never_fail_a_master_that_is_starting(app, start_master, stack):
    probes = "from queen_installer.master import operate\nimport sys\n"
    probes += "while True: operate.Master(sys.argv[1]).look()"
    master = start_master()
    for _ in range(2):
        prober = app.start(sys.executable, "-c", probes, app.state)
        stack.callback(finish, prober)
        stack.callback(prober.kill)
    for _ in range(5):
        assert master.poll() is None
        master.kill()
        master.wait()
        master = start_master()
    assert prober.poll() is None


def test_a_state_directory_that_goes_with_its_master_means_terminated(app, state, work):
    waiting = app.start(SCRIPTS / "queen", "supervisor", "terminate", "--wait")
    eventually((app.state / "control.json").exists)
    app.state.rename(work / "removed")
    finish(waiting).ok()


def test_a_wait_can_be_interrupted_once_the_lock_is_released(app, state):
    waiting = app.start(SCRIPTS / "queen", "supervisor", "terminate", "--wait", "10")
    eventually((app.state / "control.json").exists)
    waiting.terminate()
    assert finish(waiting).code == -signal.SIGTERM
