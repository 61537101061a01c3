"""Kill `queen service --install` at each call that changes a file, or fail that call.

Without --full, each call gets one of the three faults, syncs are left out, and a change of a
running service is tried at every other call.
"""

import itertools
import re
import shlex

import pytest

from support import needs
from support.app import eventually
from support.recipes import GitPull
from support.strace import calls_in, tracing

FAULTS = ("signal=KILL", "error=ENOSPC", "error=EIO")
INSTALL = "queen service systemd --install --user shop"
UNIT, ENV = "/etc/systemd/system/queen-supervisor.service", "/srv/shop/.env"
KEPT = "/etc/systemd/system/.queen-supervisor.service.previous*"
CHANGES = ("mkdirat", "mkdir", "fchown", "write", "rename", "renameat", "renameat2")
AFRESH = f"""systemctl disable --now queen-supervisor 2>/dev/null || :
rm -rf {UNIT} /etc/systemd/system/drain-* /var/lib/queen-*
systemctl daemon-reload"""


class Scenario:
    def __init__(self, host, developer):
        needs.program("strace")
        self.host, self.site = host, GitPull(host, developer)
        self.site.sh("echo QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-shop >> .env").ok()
        self.site.sh("composer install; queen supervisor-install").ok()

    def run(self, command, *injections):
        traced = shlex.join(tracing("/srv/trace", *injections, calls="%file,%desc"))
        return self.site.sh(f"{traced} {command}", "root")

    def changes(self, full):
        """Return those that root made in the last run. Its children change no such file."""
        calls = []
        for call in calls_in(self.host.path("/srv/trace"), ""):
            is_ours = re.search(r"/var/lib/queen|/etc/systemd/system", call.line)
            is_rare = call.name in ("fsync", "fchmod") or "O_CREAT" in call.line
            if is_ours and not call.line.startswith("write(2<"):
                calls += [call] if call.name in CHANGES or (full and is_rare) else []
        return calls

    def files(self):
        paths = map(self.host.path, (ENV, UNIT))
        return [path.read_text() if path.exists() else None for path in paths]

    def survives(self, command, full, reset, after_fault=lambda: None, stride=1):
        old = self.files()
        self.run(command).ok()
        calls, new = self.changes(full), self.files()
        assert len(calls) >= 4 and new != old
        calls = calls if full else calls[len(calls) % stride :: stride]
        for number, call in enumerate(calls):
            for fault in FAULTS if full else [FAULTS[number % 3]]:
                reset()
                result = self.run(command, f"{call.name}:{fault}:when={call.number}")
                struck = [
                    c for c in calls_in(self.host.path("/srv/trace"), "") if c[:2] == call[:2]
                ]
                assert struck[0].line.endswith(("(INJECTED)", "= ?")), call.line
                assert struck[0].paths == call.paths, "the fault struck another call"
                assert all(now in pair for now, *pair in zip(self.files(), old, new, strict=True))
                assert "KILL" in fault or (result.code in (1, 73) and "hint: " in result.err), (
                    call.line
                )
                after_fault()
                assert "Ready: " in self.site.sh(command, "root").ok().out, call.line
                assert self.files() == new
                assert not list(self.host.path(UNIT).parent.glob(".*.partial"))
        return len(calls)


@pytest.fixture
def scenario(host, developer):
    return Scenario(host, developer)


def test_a_first_install_is_finished_by_a_rerun(scenario, full, record_property):
    points = scenario.survives(INSTALL, full, lambda: scenario.host.sh(AFRESH).ok())
    record_property("points", points)


def test_a_failed_change_leaves_the_master_running(scenario, full, record_property):
    site, running = scenario.site, []

    def reset():
        # With an earlier copy there, the next run would make other calls.
        site.sh(f"{INSTALL} --no-hardened; rm -f {KEPT}", "root").ok()
        running[:] = site.status()["instance_id"], "running"

    def is_untouched():
        assert [site.status()["instance_id"], site.status()["state"]] == running

    reset()
    points = scenario.survives(f"{INSTALL} --hardened", full, reset, is_untouched, 2)
    record_property("points", points)


@pytest.mark.parametrize("manager", ["systemd", *needs.in_full("supervisord")])
def test_no_signal_during_the_drain_leaves_a_paused_master(scenario, manager):
    site, host = scenario.site, scenario.host
    host.start_supervisord()
    command = f"queen service {manager}"
    site.sh(f"{command} --install --user shop", "root").ok()
    changes = ("--install --shutdown-grace 4000", "--install --shutdown-grace 5000", "--uninstall")
    for signals, change in zip(("HUP HUP", "INT INT TERM", "KILL"), changes, strict=True):
        before = site.status()["instance_id"]
        with site.job_in_flight(signals):
            changing = host.start(
                f"exec setsid -w sh -c 'echo $$ >/srv/pid; exec {command} {change}'",
                "root",
                site.live,
            )
            site.wait_for_a_drain()
            host.sh(f"for s in {signals}; do kill -$s -- -$(cat /srv/pid) || :; done").ok()
            changing.communicate()
        site.require_once(signals)
        if change != "--uninstall":
            assert site.run_job(f"after {signals}") and site.status()["instance_id"] != before
    eventually(lambda: "nothing was changed" in site.sh(f"{command} --uninstall --dry-run").err)
    assert site.status()["state"] == "stopped"


@pytest.mark.parametrize("manager", ["systemd", *needs.in_full("supervisord")])
def test_a_kill_before_any_step_leaves_workers_or_no_service(
    scenario, manager, full, record_property
):
    """A step is a file that is put in place, or a program or child that is started."""
    site, host = scenario.site, scenario.host
    host.start_supervisord()
    command, points = f"queen service {manager}", 0
    for change in ("--install --shutdown-grace {}", "--uninstall"):
        for call in ("wait4", *["clone", "vfork", "renameat"] * full):
            for number in itertools.count(1) if full else (4, 12):
                site.sh(f"{command} --install --user shop", "root").ok()
                words = f"{command} {change.format(4000 + (points := points + 1))}"
                inject = f"-e trace={call} -e inject={call}:signal=KILL:when={number}"
                was_killed = site.sh(f"strace -o /dev/null {inject} {words}", "root").code != 0
                host.sh(f"flock {site.state_dir} true").ok()  # The switch goes on, in its turn.
                if "nothing was changed" in site.sh(f"{command} --uninstall --dry-run").err:
                    assert change == "--uninstall" and site.status()["state"] == "stopped"
                else:
                    site.run_job(f"job {points}")
                if not was_killed:
                    break
    record_property("points", points)
