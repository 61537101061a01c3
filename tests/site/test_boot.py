"""A boot and a shutdown: the workers come up, and their jobs finish before Redis stops."""

import pytest

from support import needs
from support.app import eventually, finish
from support.recipes import follow, problems

UNITS = "/etc/systemd/system"
ENABLED = "\n[Install]\nWantedBy=multi-user.target\n"
CHILD = "exec('sleep 2; echo done', $out); return $out;"


def test_a_unit_that_hangs_at_boot_or_follows_ours_keeps_no_workers_down(host, site):
    site.sh("queen service systemd --install --user shop", "root").ok()
    host.add_unit(
        "later",
        "[Unit]\nAfter=queen-supervisor.service\n[Service]\nExecStart=/bin/sleep 999" + ENABLED,
    )
    host.add_unit("hangs", "[Service]\nType=oneshot\nExecStart=/bin/sleep 999" + ENABLED)
    host.reboot(until="later")
    site.sh("queen supervisor status --check --wait; queen supervisor restart").ok()
    site.run_job("job")

    # As 0.2.0 ordered it.
    host.write(f"{UNITS}/queen-supervisor.service.d/a.conf", "[Unit]\nAfter=multi-user.target\n")
    host.sh("systemctl disable --now later; systemctl daemon-reload").ok()
    site.sh("queen supervisor restart").fails(1, "unit.restart", "multi-user.target", "Nothing was")


def test_a_stop_of_the_companion_alone_stops_no_master(host, site):
    site.sh("queen service systemd --install --user shop", "root").ok()
    running = site.status()["instance_id"]
    host.sh("systemctl restart drain-queen-supervisor").ok()
    assert (site.status()["instance_id"], site.status()["state"]) == (running, "running")


@pytest.mark.parametrize("red_hat", [False, *needs.in_full(True)], ids=["Debian", "Red Hat"])
def test_supervisords_own_unit_is_objected_to_and_then_given_what_it_needs(host, site, red_hat):
    host.add_unit("redis-server", "[Service]\nExecStart=/bin/sleep 999" + ENABLED)
    host.start_supervisord(red_hat=red_hat)
    host.sh("systemctl start redis-server").ok()
    site.sh("queen service supervisord --install --user shop", "root").ok()
    host.sh(f"systemctl stop 'drain-*'; rm -r {UNITS}/drain-* {UNITS}/supervisor*.d").ok()
    host.sh("systemctl daemon-reload").ok()
    found, running = problems(site, "shop"), site.status()["instance_id"]
    assert sorted(found) == ["unit.shutdown", *["unit.signal_mode"] * red_hat]
    assert "runs out of memory" in site.sh("queen doctor").out

    follow(site, found["unit.shutdown"])
    assert problems(site, "shop") == {} and site.status()["instance_id"] == running
    unit = "supervisord" if red_hat else "supervisor"
    assert host.sh(f"systemctl show -p OOMPolicy --value {unit}").out == "continue\n"
    site.push("child", f"--php={CHILD}")
    site.jobs.started("child")
    finish(host.start(f"systemctl restart {unit}")).ok()
    assert site.jobs.finished("child")["result"] == ["done"]

    eventually(lambda: site.status()["state"] == "running")
    with site.job_in_flight("shutdown"):
        host.begin_shutdown()
    host.wait_until_down()
    host.boot()
    site.require_once("shutdown")
