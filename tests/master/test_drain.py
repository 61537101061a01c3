"""What is said of a drain is what was seen, whatever the host's clock and disk do meanwhile."""

from types import SimpleNamespace

import pytest

from queen_installer.master import drain
from queen_installer.master.status import Status
from support.state import INSTANCE, pool, status_document

BEGAN = 1_800_000_000


def harm(monkeypatch, seconds, *, step=0, last="stopped", sees_them_end=False):
    """Workers are seen for `seconds` of a grace of 75, during which the clock is set by `step`."""
    now = {"ours": 500, "hosts": BEGAN}
    clock = SimpleNamespace(monotonic=lambda: now["ours"], time=lambda: now["hosts"])
    monkeypatch.setattr(drain, "time", clock)
    watch = drain.Drain(INSTANCE, sees_processes=False)

    def take(state, lock, **changes):
        watch.take(Status(status_document(state=state, **changes), lock, BEGAN, None, BEGAN))

    take("terminating", {"instance_id": INSTANCE})
    now |= {"ours": 500 + seconds, "hosts": BEGAN + seconds + step}
    take("terminating", {"instance_id": INSTANCE})
    if sees_them_end:
        take("terminating", {"instance_id": INSTANCE}, pool_status=[pool(pids=[])])
    take(last, None)
    return watch.harm()


@pytest.mark.parametrize("step", [0, 3600, -3600])
def test_only_workers_that_outlast_the_grace_are_said_to_be_killed(monkeypatch, step):
    assert harm(monkeypatch, 5, step=step) is None
    assert "workers of main/default were killed" in harm(monkeypatch, 75, step=step)


def test_a_master_that_could_not_record_its_stop_is_not_said_to_have_died(monkeypatch):
    assert harm(monkeypatch, 5, last="terminating", sees_them_end=True) is None
    said = harm(monkeypatch, 5, last="terminating")
    assert "recorded no clean stop" in said and "or its disk is full" in said
