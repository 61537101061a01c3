"""When statuses in a row show that jobs can run, and when it is certain that they will not."""

import json

import pytest

from queen_installer.master.checks import Check
from queen_installer.master.health import Failing, Health
from queen_installer.master.status import Status
from queen_installer.master.steady import Steady
from support import sample_master_recordings as recordings

NO_DEPTH = ("queue_depth_unavailable",)


def look(word, beat, step=3, **configuration):
    """A recorded status, by its name. After `+`, a change to each pool; after `@`, its instance."""
    word, _, instance = word.partition("@")
    name, _, change = word.partition("+")
    document = recordings.load(f"engine/status-{name}.json")
    document |= {"instance_id": instance or "a", "updated_at_epoch": 1_800_000_000 + step * beat}
    document["configuration"] |= configuration
    changes = {
        "idle": {"desired": 0, "running": 0, "pids": []},
        "recycling": {"running": 0, "pids": []},
        "fresh": {"pids": [100 + beat]},
        "fetchless": {"pids": [7]},
        "other": {"pids": [8]},
    }
    for pool in document["pool_status"]:
        pool |= changes.get(change, {})
    status = Status(document, document, document["updated_at_epoch"], beat)
    return Health(status, {7: Failing(7, 1, 1, "refused")})


def booted(_):
    return True


def hidden(_):
    return None


def judge(beats, recycling=(), ignored=(), in_loop=booted):
    """Return the last reason, and after how many seconds it passed or was given up."""
    steady = Steady(Check(readiness=True, ignored=ignored), recycling)
    for beat, health in enumerate(beats):
        if not (reason := steady.why_not(health, 3 * beat, in_loop)) or steady.is_hopeless:
            break
    return reason, 3 * beat, steady.notes


def endless(word):
    return (look(word, beat) for beat in range(200))


def test_workers_that_never_last_fail_in_20_s_unless_they_are_meant_to_exit():
    reason, seconds, _ = judge(endless("running+fresh"))
    assert "keep quitting" in reason and seconds == 24
    reason, seconds, (note, *_) = judge(
        endless("running+fresh"), ["default"], in_loop=lambda _: False
    )
    assert (reason, seconds) == (None, 21) and "max_jobs" in note
    assert judge(endless("running+fresh"), recycling=["default"]) == (None, 6, [])
    assert judge(endless("running+fresh"), recycling=["another"])[0]
    reason, seconds, (note, *_) = judge(endless("running+fresh"), recycling=None)
    assert (reason, seconds) == (None, 6) and "keep changing" in note
    assert "keep crashing" in judge(endless("crash-loop-probe+fresh"), recycling=["default"])[0]
    assert judge(endless("crash-loop-open"))[1] == 0


def test_workers_that_cannot_fetch_fail_unless_the_broker_is_waived():
    for recycling in (None, ["default"]):
        reason, seconds, _ = judge(endless("running+fetchless"), recycling)
        assert reason.endswith("cannot fetch jobs: refused") and seconds == 21
    assert judge(endless("running+fetchless"), ignored=NO_DEPTH)[0] is None
    reason, seconds, _ = judge(endless("broker-down"))
    assert NO_DEPTH[0] in reason and seconds == 21


def scaling(workers_at):
    """The first supervisor gets 50 workers, and only then the second its one."""
    for beat in range(200):
        document, count = look("scaling", beat).status.document, workers_at(beat)
        for pool, pids in zip(document["pool_status"], (range(1, 51), [99]), strict=True):
            mine = list(pids)[:count]
            pool |= {"desired": len(pids), "running": len(mine), "pids": mine}
            count -= len(mine)
        document["pool_status"][1]["supervisor"] = "second"
        yield Health(Status(document, document, document["updated_at_epoch"], beat), {})


def test_a_master_that_is_still_adding_workers_gets_time_and_one_that_has_stopped_does_not():
    assert judge(scaling(lambda beat: beat + 1))[:2] == (None, 156)
    reason, seconds, _ = judge(scaling(lambda beat: min(beat + 1, 5)))
    assert "second has no worker yet" in reason and seconds == 135


def test_statuses_between_heartbeats_do_not_count_as_heartbeats():
    steady, health = Steady(Check(readiness=True)), look("running", 0)
    for beat in range(9):
        assert steady.why_not(Health(health.status._replace(beat=beat), {}), beat / 5, booted)


@pytest.mark.parametrize(
    ("beats", "ignored", "passes"),
    [
        ("first-write running running running", (), True),
        ("running running", (), False),
        ("running+idle running+idle running+idle", (), True),
        ("running running+recycling running running running", (), True),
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
    steady = Steady(Check(readiness=True, ignored=ignored), ())
    # Each is seen several times, which must count as once.
    looks = [look(word, beat) for beat, word in enumerate(beats.split()) for _ in range(3)]
    reasons = [steady.why_not(health, 0, booted) for health in looks]
    assert all(reasons[:-3]) and (reasons[-1] is None) == passes


def looks(words, **how):
    return [look(word, beat, **how) for beat, word in enumerate(words.split())]


def test_nothing_is_known_before_a_first_look():
    assert not Steady(Check(readiness=True)).is_hopeless


@pytest.mark.parametrize("between", ["running@b", "terminating"])
def test_a_worker_proves_nothing_across_another_master_or_a_stop(between):
    reason, _, _ = judge(looks(f"first-write running {between} running running"), ignored=NO_DEPTH)
    assert "two heartbeats" in reason


def test_a_master_that_is_not_live_passes_nothing_whatever_is_ignored():
    stale = [Health(each.status._replace(master=None), {}) for each in looks("running " * 3)]
    assert "no master is live" in judge(stale)[0]
    assert judge([*stale[:1], *looks("running " * 3)[1:]])[0]


def test_two_statuses_are_not_two_heartbeats_however_far_apart():
    assert "two heartbeats" in judge(looks("running running", step=60))[0]
    assert judge(looks("running running running", step=0, poll_interval=0.1))[0] is None


def test_a_slow_heartbeat_gets_its_chance():
    steady, words = Steady(Check(readiness=True), ()), "running running+other running+other"
    for beat, health in enumerate(looks(words, step=200)):
        assert steady.why_not(health, 200 * beat, booted) and not steady.is_hopeless


def test_what_was_not_seen_is_said():
    assert judge(endless("running")) == (None, 6, [])
    assert "no pool" in judge(endless("running+idle"))[2][0]
    assert judge(looks("running+fresh running+fresh"), None)[::2] == (
        "the workers of default/default keep quitting, unasked by the master",
        [],
    )
    assert "not yet run for two heartbeats" in judge(looks("running"))[0]
    assert "to finish booting" in judge(looks("running"), in_loop=hidden)[0]
    assert "has no worker yet" in judge(looks("running+recycling " * 4), None)[0]


def test_a_pool_with_no_worker_can_be_ignored_but_not_one_whose_workers_quit():
    ignored = ("pool_zero_capacity",)
    assert judge(endless("running+recycling"), ignored=ignored)[0] is None
    assert "keep quitting" in judge(endless("running+fresh"), ignored=ignored)[0]


def six_queues(first=0):
    lines = recordings.path("engine/statuses-six-queues.jsonl").read_text().splitlines()
    for beat, document in enumerate(map(json.loads, lines[first:])):
        yield Health(Status(document, document, document["updated_at_epoch"], beat), {})


def test_six_queues_that_share_their_workers_are_ready_with_a_note():
    reason, seconds, (note,) = judge(six_queues())
    assert (reason, seconds) == (None, 9)
    assert "default/q6" in note and "min_processes_per_queue" in note
    assert judge(six_queues(), in_loop=hidden)[:2] == (None, 24)


@pytest.mark.parametrize("in_loop", [booted, hidden])
def test_the_alert_does_not_flap_on_six_queues_where_queens_own_check_does(in_loop):
    assert sum(bool(Check(readiness=True).why_not(each)) for each in six_queues()) > 40
    for first in range(33):
        reason, seconds, notes = judge(six_queues(first), None, in_loop=in_loop)
        assert reason is None and seconds < 50 and "keep changing" not in "".join(notes)


def slow_workers(beats_to_live, **after):
    """Each lives for some heartbeats, and is then replaced."""
    for beat in range(200):
        health, lives = look("running", beat), beat // beats_to_live
        for pool in health.status.document["pool_status"]:
            pool |= {"pids": [100 + lives]} | {key: each * lives for key, each in after.items()}
        yield Health(health.status, {})


@pytest.mark.parametrize("recycling", [(), ["default"], None])
@pytest.mark.parametrize(("beats", "in_loop"), [(3, hidden), (4, hidden), (9, lambda _: False)])
def test_workers_that_crash_after_a_slow_boot_never_pass(recycling, beats, in_loop):
    reason, seconds, _ = judge(slow_workers(beats, restart_failures=1), recycling, in_loop=in_loop)
    assert "keep crashing" in reason and seconds < 60


def test_a_slow_boot_gets_its_time_and_one_that_never_ends_fails():
    steady = Steady(Check(readiness=True), ())
    for beat, health in enumerate(looks("running " * 23)):
        reason = steady.why_not(health, 3 * beat, lambda _, beat=beat: beat >= 20)
        assert (reason is None) == (beat == 22) and not steady.is_hopeless
    reason, seconds, _ = judge(endless("running"), in_loop=lambda _: False)
    assert "to finish booting" in reason and seconds == 123
    assert judge(endless("running"), in_loop=hidden) == (None, 21, [])


@pytest.mark.parametrize(
    "fault", [{"restart_state": "backoff", "pids": []}, {"restart_state": "probe", "pids": [9]}]
)
def test_a_sound_queue_does_not_vouch_for_one_whose_workers_crash(fault):
    beats = looks("running " * 9)
    for health in beats:
        health.status.document["pool_status"][1] |= fault | {"restart_failures": 1}
    assert judge([Health(each.status, {}) for each in beats], in_loop=lambda pid: pid != 9)[0]


def test_a_clock_that_is_set_back_does_not_hold_up_the_proof():
    assert judge(looks("running running running", step=-3600))[0] is None


def sole(*changes):
    """Statuses with one pool, which has each of these changes in turn."""
    for beat, change in enumerate(changes):
        status = look("running", beat).status
        status.document["pool_status"][1:] = []
        status.document["pool_status"][0] |= {"desired": 1, "running": 1, "pids": [1]} | change
        yield Health(status, {})


def after(beats, recycling=(), in_loop=booted):
    """Return the judge and its last reason, whatever it said on the way."""
    steady = Steady(Check(readiness=True), recycling)
    reasons = [steady.why_not(health, 3 * beat, in_loop) for beat, health in enumerate(beats)]
    return steady, reasons[-1]


IDLE = {"desired": 0, "running": 0, "pids": []}
CRASHED = {"restart_failures": 1, "restart_state": "probe"}


@pytest.mark.parametrize(
    "rests", [IDLE | CRASHED | {"restart_state": "backoff"}, IDLE | CRASHED], ids=str
)
def test_an_idle_queue_is_not_blamed_for_an_earlier_crash(rests):
    beats = looks("running " * 3)
    for health in beats:
        health.status.document["pool_status"][1] |= rests
    assert judge([Health(each.status, {}) for each in beats])[0] is None


def test_a_crash_between_two_looks_counts_though_no_worker_was_seen_to_go():
    assert "keep crashing" in after(sole({}, {}, CRASHED))[1]


def test_a_worker_that_was_hidden_once_must_still_boot():
    answers = iter([None])
    reason = after(sole(*[{}] * 12), in_loop=lambda _: next(answers, False))[1]
    assert "to finish booting" in reason


def test_a_fault_that_is_over_gives_nothing_up():
    steady, reason = after(sole({}, *[{"pids": [2]}] * 12), in_loop=lambda _: False)
    assert reason and not steady.is_hopeless
    steady, reason = after(sole({}, *[{"pids": [2]}] * 12, {"pids": [3]}))
    assert reason and not steady.is_hopeless


def test_workers_that_are_meant_to_exit_are_not_said_to_quit_nor_excused_for_a_crash():
    assert "two heartbeats" in after(sole({}, {"pids": [2]}), ["default"])[1]
    beats = sole({}, {"pids": [2]}, *({"pids": [3 + n]} | CRASHED for n in range(9)))
    assert "keep crashing" in after(beats, ["default"])[1]


@pytest.mark.parametrize(
    ("changes", "has_seen_a_fault", "blames_workers"),
    [
        ([{"running": 0, "pids": []}], False, False),
        ([{}], False, True),
        ([{}, {}, {}], False, False),
        ([{}, CRASHED], True, True),
        ([{}, {"pids": [2]}], True, True),
    ],
)
def test_workers_are_blamed_only_if_they_started(changes, has_seen_a_fault, blames_workers):
    steady, _ = after(sole(*changes))
    assert (steady.has_seen_a_fault, steady.blames_workers) == (has_seen_a_fault, blames_workers)


def test_no_pool_is_called_untested_if_one_needs_a_worker_or_has_had_one():
    for beats in (sole({"running": 0, "pids": []}), sole({}, IDLE)):
        assert "was not tested" not in "".join(after(beats)[0].notes)


def test_a_status_with_no_poll_interval_is_judged_by_its_heartbeats():
    assert judge(looks("running running running", poll_interval=None))[0] is None
