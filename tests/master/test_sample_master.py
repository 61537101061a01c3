"""The sample master is no kinder than Queen's: it is held to recordings of the real one."""

import contextlib
import functools
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from queen_installer.master.processes import is_in_its_loop
from support import laravel, needs
from support import sample_master_recordings as recordings
from support.app import eventually, finish
from support.sample_broker import SampleBroker
from support.sample_master import finish_job, give_artisan, make_workers_exit, start_job

QUEUES = {"queues": ["high", "default"]}
# What differs from one run to the next. Only its type is compared.
VARIES = {
    *("engine", "engine_version", "hostname", "pid", "instance_id", "uptime_seconds"),
    *("updated_at", "updated_at_epoch", "started_at", "started_at_epoch", "restart_in_seconds"),
}
REFUSED = {
    "version 1": {"version": 1},
    "grace <= timeout": {"shutdown_grace": 60},
    "retry_after <= timeout": {"supervisors": {"default": {"retry_after": 60}}},
    "heartbeat too short": {"heartbeat_timeout": 43},
    "relative state": {"state_directory": "state"},
}


@pytest.fixture
def run(app, run_master):
    return functools.partial(run_master, app)


def status(app, condition=lambda status: status["ready"]):
    def look():
        path = app.state / "status.json"
        return path.exists() and condition(found := json.loads(path.read_text())) and found

    return eventually(look)


def shape(value, key=None):
    if key in VARIES:
        return type(value)
    if key in ("pids", "draining_pids"):
        return len(value)
    if isinstance(value, dict):
        return {name: shape(each, name) for name, each in value.items() if name != "configuration"}
    return [shape(each) for each in value] if isinstance(value, list) else value


def assert_as_recorded(app, name):
    recorded = shape(recordings.load(f"engine/status-{name}.json"))
    status(app, lambda found: shape(found) == recorded)


def signal_all(pids, number):
    for pid in pids:
        # A worker that has no handlers yet ends at the master's SIGTERM, even while it is stopped.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def send(app, command, mode=0o600, **changes):
    now = int(time.time())
    control = {"command": command, "nonce": "n", "instance_id": status(app, bool)["instance_id"]}
    control |= {"requested_at_epoch": now, "expires_at_epoch": now + 30}
    file = app.write("control", json.dumps(control | changes))
    file.chmod(mode)
    file.rename(app.state / "control.json")
    eventually(lambda: not (app.state / "control.json").exists())


@pytest.mark.parametrize("case", recordings.cases("engine/command-line-and-refusals.json"))
def test_the_command_line_and_its_refusals(app, run, case):
    valid = {"version": 2, "state_directory": str(app.state), "poll_interval": 3}
    valid["supervisors"] = {"default": {"max_processes": 6}}
    text = json.dumps(valid | REFUSED.get(case["case"], {}))
    private = app.write("private.json", "x" if case["case"] == "not JSON" else text)
    private.chmod(0o644 if case["case"] == "config mode 0644" else 0o600)
    if case["case"] == "--config config.json":
        needs.root()
        os.chown(app.write("config.json", text), needs.STRANGER, -1)
    if case["case"] == "second master":
        give_artisan(app)
        run()
        status(app)
    process = run(*case["args"])
    assert process.wait(30) == case["exit"]
    for ours, theirs in ((process.stdout, case["stdout"]), (process.stderr, case["stderr"])):
        # The usage that follows " - " is the sample's own.
        assert ours.read().split(" - ")[0] == theirs.split(" - ")[0]


@pytest.mark.parametrize("case", recordings.cases("engine/state-directory-cases.json"))
def test_the_state_directories_that_it_takes_and_refuses(app, run, work, case):
    path, user = recordings.make_state_directory(case, work)
    give_artisan(app, state_directory=path, sample_discards_bad_controls=True)
    process = run(user=user.pw_uid)
    recorded = case["stderr"].replace(case["cwd"], str(work))
    if case["started"]:
        assert any(line.startswith("started default:") for line in process.stderr)
        process.terminate()
    else:
        assert process.stderr.read() == recorded
    assert process.wait(30) == case["exit"]


@pytest.mark.parametrize("discards", [True, False], ids=["as recorded", "as 0.8.1"])
@pytest.mark.parametrize("case", recordings.cases("engine/controls.json"))
def test_controls(app, run, case, discards):
    give_artisan(app, sample_discards_bad_controls=discards)
    process, control = run(), case["control"]
    shift = status(app)["updated_at_epoch"] - 1798711024
    changes = {key: value + shift for key, value in control.items() if key.endswith("_epoch")}
    if case["case"] != "other instance":
        changes["instance_id"] = status(app)["instance_id"]
    changes["expires_at_epoch"] += 60
    send(app, mode=int(case["mode"], 8), **control | changes)
    if case["stderr"] and not discards:
        assert process.wait(30) == 1
        return
    send(app, "terminate", instance_id="nobody")  # Once this is read, the first has had its effect.
    assert status(app, bool)["state"] == case["state_after"] and process.poll() is None
    process.terminate()
    assert case["stderr"].split(",")[0] in process.stderr.read()


def test_its_statuses_through_a_life(app, run):
    give_artisan(app, QUEUES, http_timeout=0.5, poll_interval=0.3)
    broker = app.write("storage/broker", "hung")
    process = run()
    assert_as_recorded(app, "first-write")
    broker.unlink()
    assert_as_recorded(app, "running")
    recorded = recordings.load("engine/status-running.json")["configuration"]
    ours = status(app)["configuration"]
    assert ours.keys() == recorded.keys()
    assert ours["supervisors"][0].keys() == recorded["supervisors"][0].keys()
    lock = json.loads((app.state / "supervisor.lock").read_text())
    assert shape(lock) == shape(recordings.load("engine/supervisor.lock"))
    listing = recordings.path("engine/state-directory-running.txt").read_text()
    assert all(f" {path.name}\n" in listing for path in app.state.glob("[!.]*"))

    workers = [pool["pids"][0] for pool in status(app)["pool_status"]]
    signal_all(workers, signal.SIGSTOP)
    send(app, "pause")
    assert_as_recorded(app, "paused-draining")
    signal_all(workers, signal.SIGCONT)
    assert_as_recorded(app, "paused")
    broker.write_text("hung")
    send(app, "continue")
    assert_as_recorded(app, "just-continued")
    broker.unlink()

    workers = [pool["pids"][0] for pool in status(app)["pool_status"]]
    signal_all(workers, signal.SIGSTOP)
    process.terminate()
    assert_as_recorded(app, "terminating")
    signal_all(workers, signal.SIGCONT)
    assert process.wait(30) == 0
    assert_as_recorded(app, "stopped")


def test_it_counts_crashes(app, run):
    give_artisan(app, QUEUES | {"restart_backoff": 0.125, "restart_backoff_max": 0.5})
    run()

    def crash(so_far):
        def are_up(found):
            pools = found["pool_status"]
            return all(pool["pids"] and pool["restart_failures"] == so_far for pool in pools)

        signal_all([pool["pids"][0] for pool in status(app, are_up)["pool_status"]], signal.SIGKILL)

    for so_far, name in enumerate(["probe", None, "backoff", None, "open"]):
        crash(so_far)
        if name:
            assert_as_recorded(app, f"crash-loop-{name}")
    assert_as_recorded(app, "crash-loop-5")


def test_a_worker_leads_its_own_group_and_dies_with_the_master(app, run):
    give_artisan(app)
    process = run()
    start_job(app)
    (worker,) = status(app)["pool_status"][0]["pids"]
    assert os.getpgid(worker) == worker
    process.kill()
    eventually(lambda: not Path(f"/proc/{worker}/cwd").exists())
    assert app.events() == ["job started"] and status(app)["state"] == "running"


def test_a_drain_waits_for_the_job_but_no_longer_than_the_grace(app, run):
    give_artisan(app, {"timeout": 0.1}, shutdown_grace=1)
    for ending in (["job finished"], []):
        process = run()
        start_job(app)
        process.terminate()
        status(app, lambda found: found["stopping"])
        if ending:
            finish_job(app)
        assert process.wait(30) == 0
        # Neither Queen's status nor its log shows that a job was killed.
        assert status(app, bool)["state"] == "stopped" and "SIGKILL" not in process.stderr.read()
    assert app.events() == ["job started", "job finished", "job started"]


def test_a_pause_logs_the_kill_at_the_grace(app, run):
    give_artisan(app, {"timeout": 0.1}, shutdown_grace=0.2)
    process = run()
    start_job(app)
    send(app, "pause")
    assert any("exceeded shutdown grace; sending SIGKILL" in line for line in process.stderr)
    status(app, lambda found: not found["draining"])
    assert app.events() == ["job started"]


def test_a_state_directory_that_is_loosened_stops_it(app, run):
    give_artisan(app)
    process = run()
    status(app)
    app.state.parent.chmod(0o775)
    assert process.wait(30) == 1


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"process_limit": 'pa"ss'}, 'invalid type: string "pa\\"ss", expected usize at line 1'),
        ({"queen": {"bearer_token": 1234}}, "invalid type: integer `1234`, expected a string at"),
        ({"control_ttl": -1}, "invalid value: integer `-1`, expected u64 at"),
        ({"supervisors": {"default": {"x": 1}}}, "unknown field `x`, expected one of `connection`"),
        ({"cwd": "x" * 2**20}, "Artisan configuration is larger than 1048576 bytes"),
        (
            {"state_directory": "/proc/queen-check-1/state"},
            "must already exist: /proc/queen-check-1",
        ),
    ],
)
def test_it_judges_the_engines_form_before_it_opens_the_state_directory(app, run, changes, words):
    give_artisan(app, sample_for_engine=changes)
    done = finish(run())
    assert done.code == 1 and words in done.err and not app.state.exists()


def test_pools_with_no_names_are_refused_with_the_place(app, run):
    app.write("private.json", json.dumps({"version": 2, "supervisors": [{}]}, indent=2)).chmod(
        0o600
    )
    refusal = "queen-supervisor: invalid type: sequence, expected a map at line 3 column 17\n"
    assert finish(run("--config", "private.json")).err == refusal


def test_a_newer_one_takes_and_shows_keys_that_we_have_not_seen(app, run):
    give_artisan(app, {"handlers": []}, sample_is_newer=True)
    run()
    assert status(app).keys() > recordings.load("engine/status-running.json").keys()


def test_it_adds_one_worker_at_a_time_to_the_first_queue_first(app, run):
    pool = {"balance": "auto", "min_processes": 2, "max_processes": 6, "balance_cooldown": 1}
    give_artisan(app, QUEUES | pool)
    run()
    assert_as_recorded(app, "running")
    broker = app.write("storage/broker", json.dumps({"high": 100, "default": 100}))
    assert_as_recorded(app, "scaling")
    broker.write_text("down")
    assert_as_recorded(app, "broker-down")


def test_with_prefork_it_holds_the_lock_long_before_its_first_status(app, run):
    give_artisan(app, prefork=True, sample_prefork_seconds=60)
    run()
    eventually((app.state / "exits").exists)
    assert "another Queen supervisor owns" in finish(run()).err
    assert not (app.state / "status.json").exists()


class Sample:
    """One app in two makes, so that the light artisan is held to what Laravel does."""

    def __init__(self, app, is_laravel):
        self.app, self.is_laravel = app, is_laravel

    def configure(self, variables, pool=None, **changes):
        if self.is_laravel:
            laravel.configure(self.app.path, **variables)
        else:
            give_artisan(self.app, pool, **changes)

    def artisan(self, *words):
        return self.app.run("php", "artisan", *words)

    def pop_failures(self):
        file = eventually(lambda: list(self.app.state.glob("exits/*.pop-failures")))[0]
        assert file.stat().st_mode == 0o100600
        return json.loads(file.read_text())


@pytest.fixture(params=["light", "laravel"])
def sample(request, app, work, stack):
    if request.param == "laravel":
        laravel.composer(laravel.checkout(app.path), "install")
        app.write(".env", laravel.dotenv(stack.enter_context(laravel.redis(work / "redis"))))
    return Sample(app, request.param == "laravel")


def test_only_the_engines_form_has_the_credentials_and_the_warnings(sample, run):
    variables = {"QUEEN_BEARER_TOKEN": "s3cret", "SAMPLE_WARNING": "It's odd."}
    sample.configure(variables, sample_token="s3cret", sample_warning="It's odd.")
    plain = sample.artisan("queen:supervisor-config").ok()
    engines = sample.artisan("queen:supervisor-config", "--for-engine").ok()
    assert (plain.err, engines.err) == ("", "It's odd.\n")
    assert "s3cret" not in plain.out and plain.out.replace("[redacted]", "s3cret") == engines.out
    assert plain.json["supervisors"]["default"].keys() > {"connection", "queues", "max_jobs"}

    sample.configure({"SAMPLE_UNNAMED_POOLS": 1}, supervisors=[{}])
    sample.artisan("queen:supervisor-config").ok()
    assert "invalid type: sequence, expected a map" in finish(run()).err


def test_a_wrong_address_fails_the_depth_and_each_fetch(app, sample, run):
    wrong = "tcp://127.0.0.1:1"
    sample.configure({"QUEEN_URL": wrong}, sample_url=wrong)
    run()
    failures = sample.pop_failures()
    (pool,) = status(app, lambda found: found["pool_status"][0]["pids"])["pool_status"]
    assert "Connection refused" in failures["error"] and pool["pids"] == [failures["pid"]]
    assert pool["healthy"] and not pool["depth_available"]


def test_fetches_can_fail_while_the_broker_gives_a_depth(app, sample, run):
    sample.configure({"SAMPLE_FETCH_ERROR": "HTTP 403"}, sample_fetch_error="HTTP 403")
    run()
    assert sample.pop_failures()["error"] == "RuntimeException: HTTP 403" and status(app)


@pytest.mark.parametrize("cause", ["boot", "max_time", "max_jobs"])
def test_a_worker_that_exits_with_0_is_replaced_and_is_no_failure(app, sample, run, cause):
    if cause == "boot":
        sample.configure({"SAMPLE_WORKERS_EXIT": 0})
        make_workers_exit(app, 0)
    else:
        sample.configure({f"QUEUE_{cause.upper()}": 1}, {cause: 1})
    process = run()
    if cause == "max_jobs" and sample.is_laravel:
        sample.artisan("job:push", "one").ok()
    elif cause == "max_jobs":
        start_job(app)
        finish_job(app)
    exits = (re.search(r"pid=(\d+) exited (\w+)", line) for line in process.stderr)
    pid, how = next(filter(None, exits)).groups()
    later = status(app, lambda found: found["pool_status"][0]["pids"] not in ([], [int(pid)]))
    assert how == "normally" and later["pool_status"][0]["healthy"]


@pytest.mark.parametrize("sample", ["laravel"], indirect=True)
def test_it_scales_by_the_jobs_in_redis(app, sample, run):
    pool = {"QUEUE_NAMES": "high,default", "QUEUE_BALANCE": "auto", "QUEUE_MAX_PROCESSES": 3}
    sample.configure(pool | {"QUEUE_BALANCE_COOLDOWN": 60, "SAMPLE_PREFORK_SECONDS": 0.1})
    sample.artisan("job:push", "many", "--hold", "--queue=high", "--count=40", "--timeout=99").ok()
    sample.artisan("job:push", "one").ok()
    process = run()
    pools = status(app, lambda found: found["pool_status"][0]["pids"])["pool_status"]
    assert [(p["depth"], p["desired"], p["running"]) for p in pools] == [(40, 2, 1), (1, 1, 0)]
    assert process.stderr.readline() == "prefork: fork server started\n"


def test_it_asks_over_http_with_its_own_token(app, sample, run, stack):
    broker = SampleBroker(stack, "reader", default=7)
    variables = {"QUEEN_BEARER_TOKEN": "worker", "QUEEN_SUPERVISOR_READ_BEARER_TOKEN": "reader"}
    switches = {"sample_token": "worker", "sample_read_token": "reader"}
    sample.configure(
        variables | {"SAMPLE_BROKER": broker.url}, sample_broker=broker.url, **switches
    )
    process, path = run(), "/api/v1/resources/queues/default/depth?group=laravel"
    assert status(app)["pool_status"][0]["depth"] == 7
    assert broker.requests[0] == (path, "Bearer reader")
    broker.depths.clear()
    status(app, lambda found: found["pool_status"][0]["depth"] == 0)
    broker.token = "another"
    line = next(line for line in process.stderr if "depth failed" in line)
    assert line.startswith("[default:default] depth failed: ") and "401" in line and path in line


def test_it_moves_a_worker_in_two_steps_as_recorded(app, run):
    pool = {"balance": "auto", "max_processes": 4, "balance_cooldown": 0.5}
    give_artisan(app, QUEUES | pool)
    broker = app.write("storage/broker", json.dumps({"high": 1}))
    run()
    start_job(app)
    (first,) = status(app)["pool_status"][0]["pids"]
    broker.write_text(json.dumps({"default": 1}))
    high, default = status(app, lambda found: found["draining"])["pool_status"]
    assert (high["desired"], high["pids"], high["draining_pids"]) == (0, [], [first])
    assert (default["desired"], default["running"]) == (1, 0)
    finish_job(app)
    moved = status(app, lambda found: found["ready"] and not found["draining"])["pool_status"]
    assert [(pool["running"], pool["healthy"]) for pool in moved] == [(0, True), (1, True)]


def test_a_worker_shows_that_it_is_in_its_loop_only_once_it_has_booted(app, sample, run):
    sample.configure({"SAMPLE_BOOT_SECONDS": 600}, sample_boot_seconds=600)
    run()
    (slow,) = status(app)["pool_status"][0]["pids"]
    wait = ("supervisor", "status", "--check", "--wait")
    app.queen(*wait, "1").fails(1, "check.failed", "to finish booting")
    assert is_in_its_loop(slow) is False
    sample.configure({"SAMPLE_BOOT_SECONDS": 0}, sample_boot_seconds=0)
    os.kill(slow, signal.SIGKILL)
    assert is_in_its_loop(app.queen(*wait, "--json").ok().json["pool_status"][0]["pids"][0])
