"""`queen supervisor status` gives Queen's verdicts."""

import json
import os
import re
import sys
import time

import pytest

from support import needs
from support import sample_master_recordings as recordings
from support.app import chown_tree, snapshot
from support.needs import STRANGER, WORKER
from support.state import INSTANCE, StateFolder, configuration, in_terminal, pool, status_document


def status(app, *options, **how):
    return app.queen("supervisor", "status", *options, **how)


def codes(issues):
    return [issue["code"] for issue in issues]


def test_a_healthy_master(app, state):
    state.status(custom={"kept": 1.5})
    document = status(app, "--json", "--check", "--check-capacity", "--check-liveness").ok().json
    assert document["custom"] == {"kept": 1.5}
    assert document["pool_status"] == [pool(not_consuming=[], not_consuming_seconds=None)]
    verdicts = (
        "live",
        "ready",
        "processing_healthy",
        "readiness_issues",
        "processing_health_issues",
    )
    assert [document[key] for key in verdicts] == [True, True, True, [], []]
    rows = [line.split() for line in status(app).ok().out.splitlines()]
    assert ["main/default", "2", "2", "0", "5", "0", "0"] in rows


NOT_LIVE = [
    {"schema": "queen.supervisor.status/v2"},
    {"instance_id": ""},
    {"instance_id": "another"},
    {"pid": 101},
    {"pid": 100.0},
    {"updated_at_epoch": True},
    {"updated_at_epoch": 1},
    {"updated_at_epoch": 2**40},
    {"paused": True},
    {"paused": 0},
    {"stopping": True},
    {"stopping": None},
    {"configuration": configuration(heartbeat_timeout=0)},
    {"configuration": configuration(heartbeat_timeout=86_401)},
    {"configuration": configuration(control_ttl=29)},
    {"configuration": {}},
    {"configuration": []},
    {"configuration": None},
]


@pytest.mark.parametrize("change", NOT_LIVE, ids=str)
def test_a_running_status_that_is_not_live_is_stale_and_takes_no_control(app, state, change):
    state.status(**change)
    document = status(app, "--json", "--check-liveness").fails(1, "check.failed").json
    assert (document["state"], document["live"]) == ("stale", False)
    assert codes(document["readiness_issues"]) == ["supervisor_not_live", "supervisor_not_running"]
    app.queen("supervisor", "terminate").fails(1, "control.not_live")
    assert not (app.state / "control.json").exists()


def test_the_heartbeat_timeout_is_the_configured_one_or_60(app, state):
    longer, none = {"configuration": configuration(heartbeat_timeout=600)}, ["configuration"]
    for changes, age, code in (
        (longer, 300, 0),
        ({"without": none}, 30, 0),
        ({"without": none}, 61, 1),
    ):
        state.status(**changes, updated_at_epoch=int(time.time()) - age)
        assert status(app, "--check-liveness").code == code


def test_without_the_lock_it_is_stale_and_plain_status_still_exits_0(app, stack):
    StateFolder(app.state, stack)
    assert "no process holds supervisor.lock" in status(app).ok().out
    (app.state / "supervisor.lock").unlink()
    (app.state / "control.lock").unlink()
    status(app, "--check").fails(1, "check.failed")
    app.queen("supervisor", "pause").fails(1, "control.not_live")
    assert os.listdir(app.state) == ["status.json"]


@pytest.mark.parametrize(
    ("name", "is_live"),
    [("paused", True), ("starting", False), ("terminating", False), ("stopped", False)],
)
def test_other_states(app, state, name, is_live):
    state.status(state=name, paused=name == "paused")
    document = status(app, "--check", "--json").fails(1, "check.failed").json
    assert (document["state"], document["live"]) == (name, is_live)
    assert "supervisor_not_running" in codes(document["readiness_issues"])


@pytest.mark.parametrize(
    ("pools", "readiness", "capacity"),
    [
        ([], ["pool_health_unavailable"], []),
        ({"a": 1}, ["pool_health_unavailable"], []),
        ([pool(), 7], ["pool_health_malformed"], []),
        ([pool(desired=True)], ["pool_capacity_malformed"], []),
        ([pool(running=-1)], ["pool_capacity_malformed"], []),
        ([pool(running=0, pids=[])], ["pool_zero_capacity"], ["pool_below_desired_capacity"]),
        ([pool(desired=0, running=0, pids=[])], [], []),
        ([pool(depth=None)], ["queue_depth_unavailable"], []),
        ([pool(depth_available=1)], ["queue_depth_unavailable"], []),
        ([pool(running=1)], [], ["pool_below_desired_capacity"]),
        ([pool(restart_state="open")], [], ["worker_restart_circuit_unhealthy"]),
        ([pool(restart_failures=1)], [], ["worker_restart_circuit_unhealthy"]),
        ([pool(restart_failures=False)], [], ["worker_restart_circuit_unhealthy"]),
        ([pool(healthy=1)], [], ["worker_restart_circuit_unhealthy"]),
    ],
)
def test_pool_issues(app, state, pools, readiness, capacity):
    state.status(pool_status=pools)
    result = status(app, "--check", "--json")
    assert codes(result.json["readiness_issues"]) == readiness
    assert codes(result.json["processing_health_issues"]) == readiness + capacity
    assert (result.code, status(app, "--check-capacity").code) == (
        bool(readiness),
        bool(readiness + capacity),
    )


def fail_pops(state, pid, seconds, **changes):
    report = {"failing_since": int(time.time()) - seconds, "failures": 3, "error": "refused"}
    return state.write(f"exits/{pid}.pop-failures", report | changes)


def test_workers_whose_pops_fail(app, state):
    fail_pops(state, 101, 1)
    status(app, "--check-capacity").ok()
    fail_pops(state, 102, 500)
    document = status(app, "--check", "--json").ok().json
    issue = {"code": "pool_worker_not_consuming", "supervisor": "main", "queue": "default"}
    assert document["processing_health_issues"] == [issue]
    longest, other = document["pool_status"][0]["not_consuming"]
    assert (longest["pid"], longest["failures"], longest["error"], other["pid"]) == (
        102,
        3,
        "refused",
        101,
    )
    assert document["pool_status"][0]["not_consuming_seconds"] == longest["seconds"] >= 500
    fail_pops(state, 101, 60)
    status(app, "--check").fails(1, "check.failed", "main/default", "(pool_not_consuming)")
    state.status(hostname="")
    status(app, "--check").fails(1, "check.failed", "(pool_not_consuming)")
    state.status(hostname="another-host")
    status(app, "--check-capacity").ok()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: fail_pops(state, 101, -600),
        lambda state: fail_pops(state, 101, 0, failing_since=0),
        lambda state: fail_pops(state, 101, 100, failures=0),
        lambda state: fail_pops(state, 101, 100, error="x" * 2048),
        lambda state: fail_pops(state, 101, 100).chmod(0o644),
        lambda state: fail_pops(state, 101, 100).parent.chmod(0o777),
        lambda state: fail_pops(state, 101, 100).write_text("{"),
        lambda state: fail_pops(state, "x", 100),
    ],
)
def test_an_unsafe_or_malformed_failure_report_is_skipped(app, state, spoil):
    spoil(state)
    assert status(app, "--json").ok().json["pool_status"][0]["not_consuming"] == []


def test_ignore_lets_a_rollout_through_an_outage_but_not_past_a_dead_master(app, state):
    state.status(pool_status=[pool(depth=None)])
    ignore = ("--check", "--ignore", "queue_depth_unavailable")
    assert status(app, *ignore, "--json").ok().json["ready"] is False
    status(app, "--check", "--ignore", "supervisor_not_live").fails(2, "usage.invalid")
    state.status(pool_status=[pool(depth=None)], stopping=True)
    status(app, *ignore, "--ignore", "supervisor_not_running").fails(1, "check.failed", "not_live")


def test_a_failure_reports_error_is_one_line_of_512_bytes(app, state):
    for error, shown in (("a\r\n\x7fb", "a b"), ("x" + "é" * 300, "x" + "é" * 255), (7, None)):
        fail_pops(state, 101, 1, error=error)
        assert status(app, "--json").json["pool_status"][0]["not_consuming"][0]["error"] == shown


@pytest.mark.parametrize("name", ["healthy", "degraded", "stale"])
def test_the_json_is_what_queen_printed(app, stack, name):
    recorded = recordings.path(f"php/state-{name}")
    theirs = json.loads((recorded / "status-json.out").read_text())
    folder = StateFolder(app.state, stack)
    for file in recorded.rglob("*.*"):
        folder.write(file.relative_to(recorded), file.read_text())
    if name != "stale":
        folder.hold()
    as_then = (
        f"import os, runpy, time; time.time = lambda: {theirs['updated_at_epoch']};"
        "host = os.uname(); os.uname = lambda: os.uname_result((host[0], 'vm', *host[2:]));"
        "runpy.run_module('queen_installer')"
    )
    ours = app.run(sys.executable, "-c", as_then, "supervisor", "status", "--json").ok().json
    assert json.dumps(ours) == json.dumps(theirs)


@pytest.mark.parametrize(
    "words",
    [
        ["--json"],
        ["--check", "--json", "--no-interaction", "--no-ansi"],
        ["-n", "--json", "status"],
        ["--instance", INSTANCE, "--app-dir", ".", "status", "--json"],
        ["--json", f"--instance={INSTANCE}", "--verbose"],
    ],
    ids=" ".join,
)
def test_queens_command_line(app, state, words):
    assert app.queen("supervisor", *words).ok().json["live"]


def test_no_action_is_status_and_quiet_prints_only_errors(app, state):
    assert app.queen("supervisor").ok().out == status(app).out
    assert app.queen("supervisor", "--instance", "pause").fails(1, "control.instance").out == ""
    assert not (app.state / "control.json").exists()
    assert app.queen("supervisor", "-q", "pause").ok().out == ""
    assert (app.state / "control.json").exists()
    state.status(stopping=True)
    assert status(app, "--check", "--quiet").fails(1, "check.failed").out == ""


def test_a_terminal_gets_colour_and_lines_of_80_columns(app, state):
    state.status(pool_status=[pool(queue="notifications-and-mail", running=0, depth=None)])
    shown = in_terminal(app, "supervisor", "status", "--check")
    plain = re.sub(r"\x1b\[\d*m", "", shown)
    assert "\x1b[31m" in shown and max(map(len, plain.splitlines())) <= 80
    assert plain.split() == "{0.out} {0.err}".format(status(app, "--check")).split()
    assert "\x1b[31m" in status(app, "--ansi").out
    assert in_terminal(app, "supervisor", "status", "--check", "--no-ansi") == plain
    assert in_terminal(app, "supervisor", "status", "--check", env={"NO_COLOR": 1}) == plain


def test_instance(app, state):
    status(app, "--instance", INSTANCE).ok()
    app.queen("supervisor", "terminate", "--instance", "").fails(78, "settings.invalid")
    status(app, "--instance", "old").fails(1, "control.instance")
    app.queen("supervisor", "terminate", "--instance", "old").fails(1, "control.instance")
    assert not (app.state / "control.json").exists()


@pytest.mark.parametrize(
    "words",
    [
        ["pause", "--check"],
        ["status", "--wait"],
        ["terminate", "--ignore", "pool_zero_capacity"],
        ["pause", "--wait", "x"],
        ["reload"],
    ],
)
def test_usage(app, state, words):
    app.queen("supervisor", *words).fails(2, "usage.invalid")
    assert not (app.state / "control.json").exists()


def to_link(path):
    path.symlink_to(path.rename(path.parent.with_name("moved")))


UNSAFE = {
    "no status": (lambda folder: (folder / "status.json").unlink(), "state.missing"),
    "cut status": (lambda folder: (folder / "status.json").write_text('{"sch'), "state.malformed"),
    "big status": (
        lambda folder: os.truncate(folder / "status.json", 2**20 + 1),
        "state.malformed",
    ),
    "open folder": (lambda folder: folder.chmod(0o750), "state.unsafe"),
    "setgid folder": (lambda folder: folder.chmod(0o2700), "state.unsafe"),
    "open parent": (lambda folder: folder.parent.chmod(0o775), "state.unsafe"),
    "control mode": (lambda folder: (folder / "control.json").touch(0o644), "state.unsafe"),
    "linked folder": (to_link, "state.unsafe"),
    "linked status": (lambda folder: to_link(folder / "status.json"), "state.unsafe"),
    "status mode": (lambda folder: (folder / "status.json").chmod(0o644), "state.unsafe"),
    "lock mode": (lambda folder: (folder / "supervisor.lock").chmod(0o400), "state.unsafe"),
    "control lock is a pipe": (
        lambda folder: os.mkfifo(folder / "control.lock", 0o600),
        "state.unsafe",
    ),
    "status owner": (
        lambda folder: (needs.root(), os.chown(folder / "status.json", STRANGER, -1)),
        "state.unsafe",
    ),
    "parent owner": (
        lambda folder: (needs.root(), os.chown(folder.parent, STRANGER, -1)),
        "state.unsafe",
    ),
}


@pytest.mark.parametrize(("spoil", "code"), UNSAFE.values(), ids=UNSAFE)
def test_nothing_is_created_in_a_directory_that_fails_its_checks(app, state, spoil, code):
    (app.state / "control.lock").unlink()
    spoil(app.state)
    before = snapshot(app.path)
    for action in ("status", "terminate"):
        assert (
            app.queen("supervisor", action, "--json").fails(1, code).json["error"]["code"] == code
        )
    assert snapshot(app.path) == before


def test_root_becomes_the_owner_before_it_creates_anything(app, state):
    needs.root()
    (app.state / "control.lock").unlink()
    chown_tree(app.state, WORKER)
    app.queen("supervisor", "pause", umask=0o777).ok()
    made = [(app.state / name).stat() for name in ("control.lock", "control.json")]
    assert {(found.st_uid, found.st_mode & 0o7777) for found in made} == {(WORKER, 0o600)}


def test_a_root_that_cannot_become_the_owner_and_a_stranger_are_refused(app, state):
    needs.commands_for_other_users()
    chown_tree(app.state, WORKER)
    app.queen("supervisor", "pause", wrap=["setpriv", "--bounding-set=-setuid"]).fails(
        1, "state.denied"
    )
    app.queen("supervisor", "pause", user=STRANGER).fails(1, "state.denied")
    assert not (app.state / "control.json").exists()


def test_the_masters_lock_is_tested_only_under_the_control_lock(app, state):
    state.hold("control.lock")
    status(app, "--check").fails(1, "state.busy")


def test_while_the_control_lock_is_held_the_kernel_says_who_holds_the_masters(app, state):
    needs.linux()
    state.set_pid(os.getpid())
    state.hold("control.lock")
    status(app, "--check-liveness").ok()


def test_no_hint_changes_a_folder_above_the_state_directory(app, state):
    app.state.parent.chmod(0o775)
    hint = status(app, "--json").fails(1, "state.unsafe").json["error"]["hint"]
    assert "chmod" not in hint and "queen doctor" in hint


def test_a_relative_state_directory_is_relative_to_the_app(app, state):
    app.state.rename(app.path / "run")
    app.write(".env", "QUEEN_SUPERVISOR_STATE_DIRECTORY=run\n").chmod(0o666)
    status(app, "--app-dir", app.path, "--check", cwd="/").ok()


def test_text_from_the_status_stays_text_on_the_terminal(app, state):
    state.write(
        "status.json",
        status_document(engine="\x1b[2J", pool_status=[pool(queue="a\nb\x07", depth=None)]),
    )
    result = status(app, "--check")
    assert not {"\x1b", "\x07"} & set(result.out + result.err) and "a\\nb" in result.out


@pytest.mark.parametrize(("name", "kind"), [("", "folder"), ("status.json", "file")])
def test_a_link_is_named_as_such_and_no_chmod_is_advised(app, state, name, kind):
    to_link(app.state / name)
    assert "chmod" not in status(app).fails(1, "state.unsafe", f"is not a real {kind}").err


def test_no_chmod_is_advised_for_a_folder_that_holds_other_things(app):
    app.state.mkdir()
    app.state.chmod(0o1777)
    status(app).fails(1, "state.shared")
    app.state.chmod(0o755)
    (app.state / "other").touch()
    status(app).fails(1, "state.shared")
    app.state.chmod(0o700)
    status(app).fails(1, "state.missing")


@pytest.mark.parametrize(
    ("name", "flags"), [("", os.O_DIRECTORY), ("status.json", 0), ("control.lock", os.O_RDWR)]
)
def test_a_mode_that_changes_between_the_look_and_the_open_is_refused(app, state, name, flags):
    if name == "status.json":
        (app.state / "supervisor.lock").unlink()  # Or a second read would notice.
    path = app.state / name
    code = (
        "import os, runpy, sys\n"
        "def loosen(event, given):\n"
        f"    if event == 'open' and str(given[0]).endswith({path.name!r}):\n"
        f"        given[2] & {flags} == {flags} and os.chmod({str(path)!r}, 0o750)\n"
        "sys.addaudithook(loosen); runpy.run_module('queen_installer')"
    )
    result = app.run(sys.executable, "-c", code, "supervisor", "status")
    result.fails(1, "state.unsafe", f"{path} has mode 0750")
