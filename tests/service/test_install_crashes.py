"""Kill `queen service --install` at each call that changes a file, or fail that call.

Without --full, each call gets one of the three faults, syncs are left out, and a change of a
running service is tried at every other call.
"""

import re
import shlex

import pytest

from support import needs
from support.recipes import GitPull
from support.strace import calls_in, tracing

FAULTS = ("signal=KILL", "error=ENOSPC", "error=EIO")
INSTALL = "queen service systemd --install"
UNIT, ENV = "/etc/systemd/system/queen-supervisor.service", "/srv/shop/.env"
KEPT = "/etc/systemd/system/.queen-supervisor.service.previous*"
CHANGES = ("mkdirat", "mkdir", "fchown", "write", "rename", "renameat", "renameat2")
AFRESH = f"""systemctl disable --now queen-supervisor 2>/dev/null || :
rm -rf {UNIT} /var/lib/queen-*; sed -i /STATE_DIRECTORY/d {ENV}; systemctl daemon-reload"""


class Scenario:
    def __init__(self, host, developer):
        needs.program("strace")
        self.host, self.site = host, GitPull(host, developer)
        self.site.sh("composer install; queen supervisor-install").ok()

    def run(self, command, *injections):
        traced = shlex.join(tracing("/srv/trace", *injections, calls="%file,%desc"))
        return self.site.sh(f"{traced} {command}", "root")

    def changes(self, full):
        """Return those of the last run, up to the control that begins a drain."""
        calls = []
        for call in calls_in(self.host.path("/srv/trace"), ""):
            is_ours = re.search(r"/var/lib/queen|/etc/systemd/system|/shop/\.env", call.line)
            is_rare = call.name in ("fsync", "fchmod") or "O_CREAT" in call.line
            if "control.json" in call.line and call.name == "write":
                break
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


def test_a_rerun_finishes_one_that_was_killed_during_the_drain(scenario):
    site = scenario.site
    site.sh(INSTALL, "root").ok()
    first = site.status()["instance_id"]
    site.push("job", "--hold")
    site.jobs.started("job")
    for signal, state in (
        *((each, "running") for each in ("INT", "HUP", "TERM")),
        ("KILL", "paused"),
    ):
        script = f"echo $$ > /srv/pid; exec {INSTALL} --hardened"
        changing = scenario.host.start(script, "root", site.live)
        site.wait_for_a_drain()
        scenario.host.sh(f"kill -{signal} $(cat /srv/pid)").ok()
        changing.communicate()
        assert site.status()["state"] == state
    site.jobs.let_finish("job")
    site.sh(f"{INSTALL} --hardened", "root").ok()
    assert site.status()["instance_id"] != first
    site.require_once("job")
