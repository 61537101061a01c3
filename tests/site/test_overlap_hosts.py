"""`restart --overlap` with no root and real Laravel workers, under systemd and supervisord.

test_overlap.py has the rest of it, under a quicker rig.
"""

import collections
import itertools
import json
import os
import re
import signal
from unittest import mock

from support.app import eventually, finish
from support.recipes import Forge

RESTART = "bin/queen supervisor restart --overlap"
WHOSE = "(strpos(getenv('QUEEN_SUPERVISOR_EXITS_DIR'), '/overlap/') ? 'temporary' : 'service')"
# Each job of the stream pushes the next, so one that was cut would end it.
STREAM = f"""$next = clone $this; $next->name = 'stream-'.(substr($this->name, 7) + 1);
    $bus = app(Illuminate\\Contracts\\Bus\\Dispatcher::class);
    file_exists(storage_path('app/finish-stream')) || $bus->dispatch($next); return {WHOSE};"""
# A worker does not boot while the test holds back those of its master.
HOLD = f"""for ($hold = __DIR__.'/storage/app/hold-'.{WHOSE};
    $argv[1] === 'queue:work' && file_exists($hold); clearstatcache()) usleep(20000);"""
STEPS = ("temporary starts", "old drains", "service starts", "temporary drains")
BLOWS = ("SIGINT", "SIGKILL", "SIGHUP", "child")
BAD = {
    "keep crashing": {"SAMPLE_WORKERS_EXIT": 1},
    "keep quitting": {"SAMPLE_WORKERS_EXIT": 0},
    "token refused": {"SAMPLE_FETCH_ERROR": "token refused"},
}


class Site(Forge):
    """Forge's releases, with two workers and a stream of short jobs."""

    def __init__(self, host, developer, manager):
        artisan = developer.path / "artisan"
        artisan.write_text(artisan.read_text().replace("<?php", f"<?php {HOLD}"))
        developer.configure(QUEUE_MAX_PROCESSES=2)
        super().__init__(host, developer, names_state=True)
        if manager == "systemd":
            self.manager, self.service = manager, "queen-supervisor"
            self.sh("queen service systemd --install --user forge", "root").ok()
        else:
            self.set_up()
        self.temporary = host.path(f"{self.state_dir}/overlap")
        self._names = (f"long-{number}" for number in itertools.count())
        self.push("stream-1", "--seconds=0.1", f"--php={STREAM}")
        self.jobs.started("stream-1")  # Until then there is no log to read.

    def deploy_with_overlap(self):
        start = self.host.start

        def with_the_option(script, *more, **how):
            script, count = re.subn(r"supervisor restart(?! --)", r"\g<0> --overlap", script)
            assert count or "restart --overlap" in script
            return start(script, *more, **how)

        with mock.patch.object(self.host, "start", with_the_option):
            return self.deploy()

    def restart(self):
        return self.host.start(f"exec {RESTART}", self.user, self.live)

    def hold(self, whose):
        (file := self.jobs.storage / f"app/hold-{whose}").touch()
        return file

    def long_job(self):
        self.push(name := next(self._names), "--hold")
        self.jobs.started(name)
        return name

    def temporary_status(self):
        file = self.temporary / "status.json"
        return json.loads(file.read_text()) if file.exists() else {}

    def records(self):
        lines = (self.jobs.storage / "logs/jobs.log").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def takes_a_job(self, whose):
        count = len(self.records())
        eventually(lambda: any(each["result"] == whose for each in self.records()[count:]))

    def masters(self):
        """Return the PID of each process that holds a lock of a master's name."""
        found = self.host.sh("find /proc/[0-9]*/fd -lname '*/supervisor.lock' || true").out
        return {int(path.split("/")[2]) for path in found.split()}

    def require_only_the_services_master(self):
        ask = {
            "systemd": f"systemctl show --value -p MainPID {self.service}",
            "supervisord": f"supervisorctl pid {self.service}",
        }
        assert self.masters() == {int(self.host.sh(ask[self.manager]).ok().out)}
        assert not self.temporary.exists()

    def require_each_job_once(self):
        self.takes_a_job("service")
        self.jobs.let_finish("stream")
        self.require_once("stream-1")
        counts = collections.Counter((each["job"], each["event"]) for each in self.records())
        assert all(counts[job, "started"] == counts[job, "finished"] == 1 for job, _ in counts)


def deploy_under_a_long_job(site):
    job, deploy = site.long_job(), site.deploy_with_overlap()
    site.wait_for_a_drain()
    site.takes_a_job("temporary")
    site.jobs.let_finish(job)
    assert "Ready: " in finish(deploy).ok().out
    site.require_only_the_services_master()
    assert site.run_job(f"after-{job}")["release"].endswith(f"/releases/{site.count}")


def hand_over(site):
    """Let a restart go on one step at a time, with a job in flight under each master.

    Yield each step's name while it lasts. Once it is closed, nothing holds the restart back.
    """
    old, holds = site.status()["instance_id"], [site.hold("temporary"), site.hold("service")]
    jobs = [site.long_job()]
    try:
        yield site.restart()
        eventually(lambda: site.temporary_status().get("pool_status", [{}])[0].get("pids"), 60)
        site.takes_a_job("service")
        yield STEPS[0]
        holds[0].unlink()
        site.wait_for_a_drain()
        jobs.append(site.long_job())
        site.takes_a_job("temporary")
        yield STEPS[1]
        site.jobs.let_finish(jobs[0])
        eventually(lambda: site.status()["instance_id"] != old)
        site.takes_a_job("temporary")
        yield STEPS[2]
        holds[1].unlink()
        eventually(lambda: site.temporary_status()["state"] == "terminating")
        site.takes_a_job("service")
        yield STEPS[3]
    finally:
        for hold in holds:
            hold.unlink(missing_ok=True)
        for job in jobs:
            site.jobs.let_finish(job)


def kill_the_child(site, command):
    pid = site.temporary_status()["pid"]
    site.sh(f"kill -KILL $(awk '/^PPid/ {{print $2}}' /proc/{pid}/status)", "root").ok()
    assert "Run this again" in command.communicate()[1]


def strike(site, step, blow):
    command = next(steps := hand_over(site))
    while next(steps) != step:
        continue
    if blow == "child":
        kill_the_child(site, command)
        eventually(lambda: site.temporary_status()["state"] != "running")
        steps.close()
        site.takes_a_job("service")
        finish(site.restart()).ok()
    else:
        os.killpg(command.pid, signal.Signals[blow])
        with command:  # This closes its pipes, as a connection that was lost does.
            command.wait(30)
        assert tuple(steps) == STEPS[STEPS.index(step) + 1 :]
        eventually(lambda: not site.temporary.exists())
    site.require_only_the_services_master()


def run_twice_at_once(site):
    job, both = site.long_job(), [site.restart(), site.restart()]
    site.wait_for_a_drain()
    site.takes_a_job("temporary")
    assert len(site.masters()) == 2
    site.jobs.let_finish(job)
    assert all("Ready: " in finish(each).ok().out for each in both)
    site.require_only_the_services_master()


def fail_to_deploy(site, words, boot_seconds):
    before = site.status()
    site.developer.spoil_the_workers(SAMPLE_BOOT_SECONDS=boot_seconds, **BAD[words])
    deploy = site.deploy_with_overlap()
    while deploy.poll() is None:
        site.takes_a_job("service")
    failed = finish(deploy).fails(1, "check.not_ready", "still runs the earlier release")
    assert words in failed.err.partition("workers are not ready: ")[2].partition("hint: ")[0]
    assert site.status()["pool_status"][0]["pids"] == before["pool_status"][0]["pids"]
    site.require_only_the_services_master()
    site.developer.revert()


def others_leave_it_alone(site):
    """Root restarts. Its child is killed, so the temporary master drains with no lock held."""
    hold, job = site.hold("service"), site.long_job()
    command = site.host.start("queen supervisor restart --overlap", "root", site.live)
    site.wait_for_a_drain()
    last = site.long_job()
    assert site.jobs.started(last)["uid"] == site.jobs.started(job)["uid"] != 0
    site.jobs.let_finish(job)
    hold.unlink()
    eventually(lambda: site.temporary_status()["state"] == "terminating")
    kill_the_child(site, command)
    doctor = site.sh("bin/queen doctor --json").json["findings"]
    assert not [each for each in doctor if each["status"] == "problem"]
    user = "root" if site.manager == "systemd" else site.user
    site.sh(f"queen service {site.manager} --install", user).ok()
    assert len(site.masters()) == 2 and not site.jobs.records(last, "finished")
    site.jobs.let_finish(last)
    site.sh("queen supervisor restart --overlap", "root").ok()
    site.require_only_the_services_master()


def is_refused_for_a_wrapper_or_a_sandbox(site):
    if site.manager == "systemd":
        site.sh("queen service systemd --install --hardened", "root").ok()
    else:
        file = site.host.path(f"/etc/supervisor/conf.d/{site.service}.conf")
        file.write_text(file.read_text().replace("command=", "command=nice "))
    before = site.status()["instance_id"]
    name = "ProtectSystem=" if site.manager == "systemd" else "nice in its command"
    for options in ("", "--dry-run"):
        site.sh(f"{RESTART} {options}").fails(1, "service.overlap", name, "Nothing was stopped")
    assert site.status()["instance_id"] == before and not site.temporary.exists()


def thirty_deploys(site):
    for _ in range(30):
        deploy_under_a_long_job(site)


def each_blow_at_each_step(site):
    for step, blow in itertools.product(STEPS, BLOWS):
        strike(site, step, blow)


def each_bad_release(site):
    for words, boot_seconds in itertools.product(BAD, (0, 7)):
        fail_to_deploy(site, words, boot_seconds)
    deploy_under_a_long_job(site)


ALL = (
    thirty_deploys,
    each_blow_at_each_step,
    each_bad_release,
    run_twice_at_once,
    others_leave_it_alone,
    is_refused_for_a_wrapper_or_a_sandbox,
)
SHARE = ((others_leave_it_alone, "systemd"), (deploy_under_a_long_job, "supervisord"))


def pytest_generate_tests(metafunc):
    is_full = metafunc.config.getoption("--full")
    cases = itertools.product(ALL, ("systemd", "supervisord")) if is_full else SHARE
    metafunc.parametrize(("story", "manager"), list(cases))


def test_each_job_runs_once(host, developer, story, manager):
    story(site := Site(host, developer, manager))
    site.require_each_job_once()
