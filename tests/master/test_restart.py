"""`queen supervisor restart`, under a loop that starts `current` as a service manager would.

The tests of the deploy recipes run it under systemd and supervisord.
"""

import os
import re
import shutil
import signal
import subprocess

import pytest

from support import needs, sample_master
from support.app import SCRIPTS, chown_tree, finish, flip_a_byte
from support.needs import STRANGER, WORKER
from support.sample_master import finish_job, give_artisan, make_workers_exit, start_job
from support.state import StateFolder

STATE = "QUEEN_SUPERVISOR_STATE_DIRECTORY"
LOOP = 'while sleep 0.1; do cd "$0" && vendor/bin/queen-supervisor-launcher "$@"; done'


class Site:
    def __init__(self, work, new_app, release, stack):
        self._new_app, self._release, self._stack = new_app, release, stack
        self.storage, self.current = work / "site/storage", work / "site/current"
        self.storage.mkdir(parents=True)

    def deploy(self, name, *, switch=True, **configuration):
        app = self._new_app(f"site/releases/{name}")
        (app.path / "storage").rmdir()
        (app.path / "storage").symlink_to(self.storage)
        give_artisan(app, **configuration)
        app.install(*self._release.pinned).ok()
        if switch:
            self.switch(app)
        return app

    def switch(self, app):
        self.current.with_name("next").symlink_to(app.path)
        self.current.with_name("next").rename(self.current)

    def start_service(self, app, *arguments, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": False}
        command = ("sh", "-c", LOOP, self.current, *arguments)
        self.loop = app.start(*command, start_new_session=True, **quiet, **options)
        self._stack.callback(self.loop.wait)
        self._stack.callback(os.killpg, self.loop.pid, signal.SIGKILL)


@pytest.fixture
def site(work, new_app, publisher, stack):
    return Site(work, new_app, publisher.release(binary=sample_master.engine()), stack)


@pytest.fixture
def old(site):
    """The first release, with ready workers."""
    app = site.deploy("1")
    site.start_service(app)
    app.ready = ready(app)
    return app


def ready(app):
    return app.queen("supervisor", "--check", "--wait", "30", "--json").ok().json


def restart(app, *options, **how):
    return app.queen("supervisor", "restart", *options, **how)


def release_of(status):
    return os.readlink(f"/proc/{status['pool_status'][0]['pids'][0]}/cwd")


def test_the_job_in_flight_finishes_and_the_new_release_takes_over(site, old):
    start_job(old)
    new = site.deploy("2")
    restart(new, "--wait", "0.3").fails(1, "control.timeout", "finish their jobs", "still stands")
    again = new.start(SCRIPTS / "queen", "supervisor", "restart")
    assert any("Letting the old master's jobs finish" in line for line in again.stdout)
    finish_job(old)
    assert re.search(r"Ready: the master \(PID \d+\) runs 1 worker\.\n$", finish(again).ok().out)
    assert old.events() == ["job started", "job finished"]
    assert release_of(ready(new)) == str(new.path)


def test_in_place_it_replaces_even_a_paused_master(old):
    old.queen("supervisor", "pause", "--wait").ok()
    fresh = restart(old, "--json").ok().json
    assert fresh["ready"] and fresh["instance_id"] != old.ready["instance_id"]


def loosen(app):
    app.path.chmod(0o775)


BROKEN = [
    (lambda app: app.write("artisan", "<?php return ["), "app.configuration", "Unclosed '['"),
    (lambda app: flip_a_byte(app.binary), "launcher.failed", "binary.mismatch"),
    (lambda app: shutil.rmtree(app.path / "vendor/bin"), "launcher.missing", "supervisor-install"),
    (
        lambda app: give_artisan(app, state_directory="/run/cached"),
        "state.elsewhere",
        "/run/cached",
    ),
    (lambda app: app.write(".env", f"{STATE}=a b\n"), "settings.dotenv", ".env"),
    (loosen, "state.unsafe", "is writable by its group"),
]


def test_a_release_that_would_not_start_leaves_the_old_workers_running(site, old):
    for name, (spoil, code, words) in enumerate(BROKEN, 2):
        new = site.deploy(name)
        spoil(new)
        restart(new).fails(1, code, words, "Nothing was stopped")
    site.switch(old)
    restart(old, "--php", "php99").fails(1, "app.run", "php99", "Nothing was stopped")
    assert ready(old)["pool_status"][0]["pids"] == old.ready["pool_status"][0]["pids"]


def test_workers_that_crash_fail_it_and_the_rollback_that_it_names_works(site, old):
    new = site.deploy("2", pool={"restart_backoff": 0}, poll_interval=0.2)
    make_workers_exit(new, 1)
    failed = restart(new).fails(1, "check.not_ready", "keep crashing", f"at {old.path} again")
    site.switch(old)
    new.run("sh", "-c", f"{SCRIPTS}/" + re.findall("`(.*?)`", failed.err)[-1]).ok()
    assert release_of(ready(old)) == str(old.path)


def test_the_deploy_after_one_that_never_started_needs_no_master(site):
    bad = site.deploy("1", shutdown_grace=1)
    site.start_service(bad)
    failed = restart(bad, "--wait", "0.5").fails(1, "check.not_ready", "No workers are running")
    assert "none to stop" in failed.out
    restart(site.deploy("2")).ok()


def test_a_release_that_is_not_live_yet_stops_nothing(site, old):
    new = site.deploy("2", switch=False)
    restart(new).fails(1, "check.not_current", f"Point {site.current} at this release first")
    assert ready(old)["pid"] == old.ready["pid"]


def test_a_master_of_another_release_does_not_count(site):
    old, new = site.deploy("1"), site.deploy("2")
    site.current = old.path
    site.start_service(old)
    restart(new).fails(1, "check.not_ready", f"the master runs {old.path}", "the live one")


def test_a_broker_that_is_down_can_be_ignored(old):
    old.write("storage/broker", "down")
    restart(old, "--wait", "1").fails(1, "check.not_ready", "(queue_depth_unavailable)")
    restart(old, "--ignore", "queue_depth_unavailable").ok()


def test_a_master_that_hangs_is_named_and_gets_no_control(site, stack):
    app = site.deploy("1")
    StateFolder(app.state, stack).hold().status(updated_at_epoch=1)
    restart(app).fails(1, "control.not_live", "heartbeat", "The old master hangs")
    assert not (app.state / "control.json").exists()


def test_the_line_that_mends_a_loosened_state_directory_works(site, old):
    needs.root()
    subprocess.run(["chmod", "-R", "755", site.storage], check=True)
    hint = restart(old, "--json").fails(1, "state.unsafe", "control.lock").json["error"]["hint"]
    old.run("sh", "-c", re.search("`(.*)`", hint)[1]).ok()
    restart(old).ok()


def test_root_asks_as_the_masters_user_with_its_php_and_a_stranger_is_told_how(site, work):
    needs.commands_for_other_users()
    app = site.deploy("1")
    chown_tree(site.storage, WORKER)
    php = app.write("php", '#!/bin/sh\necho "$(id -u) $MARK $3" >> storage/asked\nexec php "$@"\n')
    php.chmod(0o755)
    site.start_service(app, "--php", php, user=WORKER, env={"MARK": "service"})
    ready(app)
    restart(app, user=STRANGER).fails(1, "state.denied", f"sudo -u '#{WORKER}'")
    restart(app, env={"MARK": "root"}).ok()
    asked = (site.storage / "asked").read_text().splitlines()
    assert asked == [f"{WORKER} service {flag}" for flag in ("--for-engine", "", "--for-engine")]


def test_a_link_to_anothers_storage_does_not_make_root_run_an_app_as_that_user(site, new_app):
    needs.commands_for_other_users()
    app, other = site.deploy("1"), new_app("other")
    chown_tree(site.storage, WORKER)
    site.start_service(app, user=WORKER)
    before = ready(app)
    (other.path / "storage").rmdir()
    (other.path / "storage").symlink_to(site.storage)
    other.write("vendor/bin/queen-supervisor", "#!/bin/sh\ntouch storage/ran\n").chmod(0o755)
    chown_tree(other.path, STRANGER)
    assert restart(other).code == 1
    assert not (site.storage / "ran").exists() and ready(app)["pid"] == before["pid"]
