"""Controls, against a master that exits on any bad one."""

import fcntl
import json
import os
import signal
import sys
import time

import pytest

from support import needs
from support.app import SCRIPTS, eventually, finish
from support.needs import WORKER
from support.state import INSTANCE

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
def start_master(app, master_release, stack):
    app.install(*master_release.pinned).ok()
    app.queen("vendor", "--python", needs.python("3")).ok()

    def start(user=None):
        if user:
            os.chown(app.path / "storage", user, user)
        process = app.start(app.vendored, user=user)
        stack.callback(finish, process)
        stack.callback(process.kill)
        control(app, "status", "--check", "--wait", "30").ok()
        return process

    return start


def control(app, *words):
    return app.queen("supervisor", *words)


def test_pause_continue_and_terminate_wait_for_their_effect(app, start_master):
    master = start_master()
    for command, state in (("pause", "paused"), ("pause", "paused"), ("continue", "running")):
        assert control(app, command, "--wait", "--json").ok().json["applied"]
        assert control(app, "status", "--json").json["state"] == state
    app.queen(
        "verify",
        "--running",
        "--manifest-sha256",
        json.loads(app.receipt.read_text())["manifest_sha256"],
    ).ok()
    control(app, "terminate", "--wait").ok()
    assert app.events()[-1] == "job finished" and master.wait(30) == 0
    control(app, "terminate").fails(1, "control.not_live")


@pytest.mark.parametrize("change", [{"extra": 1}, {"expires_at_epoch": 1}, {"nonce": 1}, 0o644])
def test_the_sample_master_does_exit_on_a_bad_control(app, start_master, change):
    master = start_master()
    now = int(time.time())
    good = {
        "command": "pause",
        "nonce": "0" * 32,
        "instance_id": control(app, "status", "--json").json["instance_id"],
        "requested_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)),
        "requested_at_epoch": now,
        "expires_at_epoch": now + 300,
    }

    def drop(document, mode):
        file = app.write("control", json.dumps(document))
        file.chmod(mode)
        file.rename(app.state / "control.json")

    drop(good, 0o600)
    eventually(lambda: app.events()[-1].startswith("pause"))
    drop(*((good, change) if isinstance(change, int) else (good | change, 0o600)))
    assert master.wait(30) == 1


def test_a_pending_control_is_never_overwritten(app, state):
    state.status(configuration=None)
    control(app, "pause").ok()
    pending = (app.state / "control.json").read_text()
    written = json.loads(pending)
    assert written["expires_at_epoch"] - written["requested_at_epoch"] == 3600
    control(app, "terminate").fails(1, "control.pending")
    control(app, "terminate", "--wait", "0.3").fails(1, "control.pending")
    assert (app.state / "control.json").read_text() == pending


def test_a_control_that_has_no_effect_in_time_says_so(app, state):
    control(app, "terminate", "--wait", "0.3").fails(1, "control.timeout", "still stands")
    (app.state / "control.json").unlink()
    control(app, "continue", "--wait", "0.3").fails(1, "control.timeout")


def replace_master(app, state):
    with open(app.state / "control.lock") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        state.write("supervisor.lock", {"pid": 100, "instance_id": "fresh"})
        state.status(instance_id="fresh")


@pytest.mark.parametrize(("command", "code"), [("terminate", 0), ("pause", 1)])
def test_a_control_that_its_master_never_read_is_not_left_for_the_next(app, state, command, code):
    waiting = app.start(SCRIPTS / "queen", "supervisor", command, "--wait")
    eventually((app.state / "control.json").exists)
    assert json.loads((app.state / "control.json").read_text())["instance_id"] == INSTANCE
    replace_master(app, state)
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
    sent = {f"{answer['command']} {answer['nonce']}" for answer in answers if "nonce" in answer}
    eventually(lambda: set(app.events()[1:]) == sent)
    assert len(sent) > 10 and master.poll() is None
    assert {path.stat().st_uid for path in app.state.glob("*.lock")} == {WORKER}


def test_probes_never_fail_a_master_that_is_starting(app, start_master, stack):
    probes = "from queen_installer.master import operate as o\nimport sys\n"
    probes += "while True: o.inspect(sys.argv[1], o.Check(False, False, False, ()), None, 0)"
    master = start_master()
    for _ in range(2):
        prober = app.start(sys.executable, "-c", probes, app.state)
        stack.callback(finish, prober)
        stack.callback(prober.kill)
    for _ in range(5):
        master.kill()
        master.wait()
        master = start_master()
    assert prober.poll() is None and all(event.startswith("started") for event in app.events())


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
