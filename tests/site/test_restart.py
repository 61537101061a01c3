"""`queen supervisor restart`, under a loop that starts `current` as a service manager would.

The tests of the deploy recipes run it under systemd and supervisord.
"""

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support import needs, sample_master
from support.app import SCRIPTS, chown_tree, eventually, finish, flip_a_byte, in_mounts
from support.needs import STRANGER, WORKER
from support.sample_broker import SampleBroker
from support.sample_master import finish_job, give_artisan, make_workers_exit, start_job
from support.sample_master_loop import (
    USER,
    Site,
    add_to_artisan,
    as_the_workers,
    processes_in,
    ready,
    release_of,
    restart,
)
from support.state import StateFolder

STATE = "QUEEN_SUPERVISOR_STATE_DIRECTORY"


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


def test_the_job_in_flight_finishes_and_the_new_release_takes_over(site, old):
    start_job(old)
    new = site.deploy("2")
    restart(new, "--wait", "0.3").fails(1, "control.timeout", "their jobs", "still pending")
    again = new.start(SCRIPTS / "queen", "supervisor", "restart", "--force")
    assert any("Letting the old master's jobs finish" in line for line in again.stdout)
    finish_job(old)
    assert re.search(r"Ready: the master \(PID \d+\) runs 1 worker\.\n$", finish(again).ok().out)
    assert old.events() == ["job started", "job finished"]
    assert release_of(ready(new)) == str(new.path)


def test_in_place_it_replaces_even_a_paused_master(old):
    old.queen("supervisor", "pause", "--wait").ok()
    fresh = (done := restart(old, "--json").ok()).json
    assert fresh["ready"] and fresh["instance_id"] != old.ready["instance_id"]
    assert "That pause has ended" in done.err and fresh["release"] == str(old.path)


def loosen(app):
    app.path.chmod(0o775)


def skip_composer(app):
    app.write("artisan", "<?php require 'vendor/autoload.php';")
    app.drop_client()


BROKEN = [
    (skip_composer, "app.configuration", "run `composer install` first"),
    (lambda app: app.write("artisan", "<?php return ["), "app.configuration", "Unclosed '['"),
    (lambda app: flip_a_byte(app.binary), "launcher.failed", "binary.mismatch"),
    (lambda app: shutil.rmtree(app.path / "vendor/bin"), "launcher.missing", "supervisor-install"),
    (
        lambda app: give_artisan(app, state_directory=app.path / "computed"),
        "state.elsewhere",
        "/computed",
    ),
    (lambda app: app.write(".env", f"{STATE}=a b\n"), "settings.dotenv", ".env"),
    (lambda app: give_artisan(app, supervisors=[{}]), "app.engine", "sequence, expected a map"),
    (
        lambda app: give_artisan(app, sample_for_engine={"process_limit": "s3cret"}),
        "app.engine",
        "invalid type: string ***",
    ),
    (lambda app: give_artisan(app, sample_url="tcp://127.0.0.1:1"), "app.broker", "--ignore"),
    (loosen, "state.unsafe", "is writable by its group"),
]


def test_a_release_that_would_not_start_leaves_the_old_workers_running(site, old):
    for name, (spoil, code, words) in enumerate(BROKEN, 2):
        new = site.deploy(name)
        spoil(new)
        for options in ((), ("--dry-run",)):
            failed = restart(new, *options).fails(1, code, words, "Nothing was stopped")
            assert "s3cret" not in failed.err
    site.switch(old)
    old.queen("supervisor", "restart").fails(1, "service.unknown", "--force", "Nothing was stopped")
    assert ready(old)["pool_status"][0]["pids"] == old.ready["pool_status"][0]["pids"]


def test_workers_that_crash_fail_it_and_the_rollback_that_it_names_works(site, old):
    new = site.deploy("2", pool={"restart_backoff": 0}, poll_interval=0.6)
    make_workers_exit(new, 1)
    failed = restart(new).fails(1, "check.not_ready", "keep crashing", f"at {old.path} again")
    assert failed.out.count("Letting") == 1
    site.switch(old)
    new.run("sh", "-c", f"{SCRIPTS}/" + re.findall("`(.*?)`", failed.err)[-1] + " --force").ok()
    assert release_of(ready(old)) == str(old.path)


def test_the_deploy_after_one_that_never_started_needs_no_master(site):
    bad = site.deploy("1")
    php = bad.write("php", '#!/bin/sh\n[ -e php ] || exec php "$@"')
    php.chmod(0o755)
    site.start_service(bad, "--php", php)
    failed = restart(bad, "--wait", "0.5").fails(1, "check.not_ready", "No workers are running")
    assert "none to stop" in failed.out
    restart(site.deploy("2")).ok()


def test_a_release_that_is_not_live_yet_stops_nothing(site, old):
    new = site.deploy("2", switch=False)
    artisan = (new.path / "artisan").rename(new.path / "away")
    restart(new).fails(1, "check.not_current", "If a later deploy", "--dry-run")
    artisan.rename(new.path / "artisan")
    assert "would start" in restart(new, "--dry-run").ok().out
    assert ready(old)["pid"] == old.ready["pid"]


def test_a_master_of_another_release_does_not_count(site):
    old, new = site.deploy("1"), site.deploy("2")
    site.current = old.path
    site.start_service(old)
    restart(new).fails(1, "check.not_ready", f"the master runs {old.path}", "are running")


def test_a_broker_that_is_down_can_be_ignored(old):
    old.write("storage/broker", "down")
    eventually(lambda: not old.queen("supervisor", "--json").json["ready"])
    failed = restart(old, "--wait", "2").fails(1, "check.not_ready", "Check the broker")
    assert "note: the broker does not answer" in failed.err and "roll back" not in failed.err
    restart(old, "--ignore", "queue_depth_unavailable").ok()


def test_a_master_that_hangs_is_named_and_gets_no_control(site, stack):
    app = site.deploy("1")
    StateFolder(app.state, stack).hold().status(updated_at_epoch=1)
    chown_tree(app.state, USER)
    restart(app).fails(1, "control.not_live", "heartbeat", "The old master hangs", "by hand")
    assert not (app.state / "control.json").exists()


def test_the_line_that_mends_a_loosened_state_directory_works(site, old):
    needs.root()
    subprocess.run(["chmod", "-R", "755", site.storage], check=True)
    hint = restart(old, "--json").fails(1, "state.unsafe", "control.lock").json["error"]["hint"]
    line = re.search("`(.*)`", hint)[1]
    sudo = f"sudo -u '#{WORKER}' "
    assert line.startswith(sudo)
    old.run("sh", "-c", line.replace(sudo, ""), user=WORKER).ok()
    restart(old).ok()


def test_a_master_names_the_php_and_variables_which_are_run_only_as_its_own_user(site):
    needs.commands_for_other_users()
    app = site.deploy("1")
    php = app.write("php", '#!/bin/sh\necho "$(id -u) $MARK" >> storage/asked\nexec php "$@"\n')
    php.chmod(0o755)
    site.start_service(app, "--php", php, env={"MARK": "service"})
    ready(app)
    (asked := site.storage / "asked").unlink()
    restart(app, "--dry-run").ok()
    restart(app, "--dry-run", user=WORKER).ok()
    assert set(asked.read_text().splitlines()) == {f"{WORKER} service"}
    restart(app, user=STRANGER).fails(1, "state.denied")


def test_with_no_service_a_first_deploy_is_told_so(site):
    app = site.deploy("1", switch=False)
    app.write("artisan", "<?php exit(1);")
    assert "no service yet" in app.queen("supervisor", "restart", "--dry-run").ok().out
    app.queen("supervisor", "restart").fails(3, "service.none", "service systemd --install")
    flip_a_byte(app.binary)
    app.queen("supervisor", "restart", "--dry-run").fails(1, "launcher.failed")


def test_a_master_with_no_service_is_no_first_deploy_wherever_its_state_is(site, old):
    new = site.deploy("2")
    new.write(".env", f"{STATE}={site.storage}/moved")
    new.queen("supervisor", "restart").fails(1, "service.unknown", "--force")
    said = new.queen("supervisor", "restart", "--dry-run").ok().out
    assert "no service yet, so only its launcher was checked" in said


def test_a_master_that_cannot_be_seen_counts_but_cannot_be_overlapped(site, stack):
    needs.root()
    app = site.deploy("1")
    StateFolder(app.state, stack).hold()
    chown_tree(app.state, USER)
    app.queen("supervisor", "restart").fails(1, "service.unknown", "--force")
    restart(app, "--overlap", "--dry-run").fails(1, "service.overlap", "cannot be seen")
    app.write("artisan", "<?php exit(1);")  # The refusal comes before anything is started.
    restart(app, "--overlap").fails(1, "service.overlap")


def test_a_first_dry_run_passes_beside_a_definition_that_cannot_be_read(site):
    needs.namespaces()
    needs.program("supervisord")
    folder = "/etc/supervisor/conf.d"
    wrap = in_mounts(f"mount -t tmpfs none {folder}; echo nonsense > {folder}/other.conf")
    done = site.deploy("1").queen("supervisor", "restart", "--dry-run", wrap=wrap).ok()
    assert "No service of the app's was found" in done.out and "other.conf" in done.err


def test_root_runs_nothing_of_an_app_that_names_no_user(site):
    needs.root()
    app = site.deploy("1")
    app.state.mkdir(0o700)
    chown_tree(app.state, USER)
    chown_tree(app.path, 0)
    assert "root ran none" in app.queen("supervisor", "restart", "--dry-run").ok().out
    app.queen("supervisor", "restart").fails(3, "service.none")
    restart(app).fails(1, "state.denied", "nothing says which user")


def test_a_folder_that_is_no_app_does_not_pass_for_a_first_deploy(site, old, work):
    for words in (["restart"], ["restart", "--dry-run"]):
        old.queen("supervisor", *words, cwd=work).fails(1, "settings.app_dir", "--app-dir")
    old.queen("supervisor", "status", cwd=work).fails(1, "state.missing", "--app-dir")


def test_a_newer_engine_passes_and_warnings_and_maintenance_are_said(site, old):
    new = site.deploy(
        "2", sample_is_newer=True, a_new_key=[1], sample_warning="It is odd.", sample_token="s3cret"
    )
    new.write("storage/framework/down", "{}")
    done = restart(new, "--verbose").ok()
    assert "Queen warns: It is odd." in done.err and "maintenance mode" in done.err
    assert "s3cret" not in done.out + done.err
    assert f"Release:  {new.path}\n" in new.queen("supervisor", "status").ok().out


def test_the_check_boots_the_app_three_times_and_starts_no_worker(site, old):
    new = site.deploy("2", switch=False)
    count = "file_put_contents(__DIR__ . '/boots', $argv[1] . PHP_EOL, FILE_APPEND);"
    add_to_artisan(new, count)
    restart(new, "--dry-run").ok()
    export = "queen:supervisor-config"
    assert (new.path / "boots").read_text().split() == [export] * 3


def test_a_master_that_is_slow_to_start_is_waited_for_and_not_taken_for_hung(site):
    app = site.deploy("1", sample_prefork_seconds=6)
    site.start_service(app)
    eventually((app.state / "supervisor.lock").exists)
    restart(site.deploy("2", sample_prefork_seconds=1)).ok()


def test_a_master_of_the_release_before_that_starts_just_ahead_of_us_is_replaced_too(site):
    before, new = site.deploy("1"), site.deploy("2", switch=False)
    wait = "for (touch('asked'); !file_exists('go'); usleep(9999));"
    add_to_artisan(before, wait)
    site.start_service(before)
    eventually((before.path / "asked").exists)
    site.switch(new)
    waiting = new.start(SCRIPTS / "queen", "supervisor", "restart", "--force")
    assert any("none to stop" in line for line in waiting.stdout)
    before.write("go", "")
    finish(waiting).ok()
    assert release_of(ready(new)) == str(new.path)


def test_a_release_that_is_replaced_during_its_check_stops_nothing(site, old):
    new = site.deploy("2")
    switch = f"exec('ln -sfn {old.path} {site.current}');"
    add_to_artisan(new, switch)
    os.chown(site.current.parent, USER, -1)
    restart(new).fails(1, "check.not_current", "Nothing was stopped")


def test_a_master_in_an_older_state_directory_is_drained_and_the_new_one_waited_for(site, old):
    new = site.deploy("2")
    new.write(".env", f"{STATE}={site.storage}/moved")
    done = restart(new).ok()
    assert "pause" not in done.err and "stopped" in (old.state / "status.json").read_text()


def test_a_job_that_is_killed_at_the_grace_is_reported(site):
    app = site.deploy("1", pool={"timeout": 0.1}, shutdown_grace=1)
    site.start_service(app)
    ready(app)
    start_job(app)
    said = restart(app).ok().err
    assert "workers of default/default were killed" in said and "Raise shutdown_grace" in said
    assert "killed" not in restart(app).ok().err


def test_a_long_job_is_named_with_no_terminal_and_so_is_its_death_with_the_master(old):
    start_job(old)
    waiting = old.start(SCRIPTS / "queen", "supervisor", "restart", "--force")
    assert any("default/default are still finishing" in line for line in waiting.stdout)
    os.kill(old.ready["pid"], signal.SIGKILL)
    assert "they died with it" in finish(waiting).ok().err


def test_the_older_of_two_deploys_does_not_advise_undoing_the_newer(site, old):
    start_job(old)
    older = site.deploy("2").start(SCRIPTS / "queen", "supervisor", "restart", "--force")
    assert any("Letting" in line for line in older.stdout)
    site.deploy("3")
    finish_job(old)
    assert "roll back" not in finish(older).fails(1, "check.not_current", "nothing to do").err


def test_a_link_to_anothers_storage_does_not_make_root_run_an_app_as_that_user(site, new_app):
    needs.commands_for_other_users()
    app, other = site.deploy("1"), new_app("other")
    site.start_service(app)
    before = ready(app)
    (other.path / "storage").rmdir()
    (other.path / "storage").symlink_to(site.storage)
    other.write("vendor/bin/queen-supervisor", "#!/bin/sh\ntouch storage/ran\n").chmod(0o755)
    chown_tree(other.path, STRANGER)
    assert restart(other).code == 1
    assert not (site.storage / "ran").exists() and ready(app)["pid"] == before["pid"]


def findings(app, **how):
    found = app.queen("doctor", "--json", "--user", USER, **how).json["findings"]
    return lambda check: [each for each in found if each["check"] == check]


def test_six_queues_are_ready_with_a_note_and_doctor_agrees(site, old):
    queues = [f"q{number}" for number in range(6)]
    new = site.deploy("2", pool={"queues": queues, "balance": "auto", "balance_cooldown": 600})
    new.write("storage/broker", json.dumps(dict.fromkeys(queues, 1)))
    assert "min_processes_per_queue" in restart(new).ok().err
    note, ok = findings(new)("master")
    assert "min_processes_per_queue" in note["message"] and ok["status"] == "ok"


def test_workers_that_crash_after_a_slow_boot_fail_it(site, old, full):
    new = site.deploy("2", pool={"restart_backoff": 0}, sample_boot_seconds=7 if full else 0.5)
    make_workers_exit(new, 1)
    for name, age in (("laravel.log", 9999), ("laravel-2020-01-01.log", 0)):
        log = new.write(f"storage/logs/{name}", f"[2020-01-01] production.ERROR: In {name}.\n")
        os.utime(log, (time.time() + 999 - age,) * 2)
    chown_tree(site.storage / "logs", USER)
    failed = restart(new).fails(1, "check.not_ready", "keep crashing", "To roll back")
    assert "from the log: [2020-01-01] production.ERROR: In laravel-2020-01-01.log." in failed.err


def test_with_no_worker_needed_doctor_makes_one_statement(site):
    app = site.deploy("1", pool={"balance": "auto", "min_processes": 0})
    site.start_service(app)
    ready(app)
    (only,) = findings(app)("master")
    assert only["status"] == "note" and "was not tested" in only["message"]


def test_the_broker_is_asked_with_the_masters_token_and_not_the_workers(site, old, stack):
    broker = SampleBroker(stack, "reader")
    address = broker.url.replace("//", "//name:s3cret@")
    new = site.deploy("2", sample_broker=broker.url, sample_token="may-not-read-depths")
    new.write(".env", "QUEEN_SUPERVISOR_READ_BEARER_TOKEN=reader\n")
    assert restart(new, "--dry-run").ok().err == ""
    assert {token for _, token in broker.requests} == {"Bearer reader"}
    give_artisan(new, sample_broker=address, sample_token="reader", sample_read_token="s3cret")
    failed = restart(new, "--dry-run", "--verbose")
    failed.fails(1, "app.broker", "depth failed", "401", f"{broker.url}/api/", "READ_BEARER_TOKEN")
    assert "s3cret" not in failed.out + failed.err


@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_dry_run_takes_no_job_and_leaves_no_process_or_file(site, number):
    app = site.deploy("1", http_timeout=1)
    job = app.write("storage/job", "")
    app.write("storage/broker", "hung")
    check = app.start(SCRIPTS / "queen", "supervisor", "restart", "--force", "--dry-run")

    def its_state_directory():
        for lock in Path("/tmp").glob("queen-check-*/supervisor.lock"):
            with suppress(OSError, ValueError):
                if Path(f"/proc/{json.loads(lock.read_text())['pid']}/cwd").samefile(app.path):
                    return lock.parent
        return None

    folder = eventually(its_state_directory)
    if number:
        check.send_signal(number)
    assert (finish(check).code == 0) == (number is None)
    assert number or not folder.exists()
    eventually(lambda: not (folder.exists() or processes_in(app.path)))
    assert job.exists() and not app.state.exists()


@pytest.mark.parametrize("name", ["", "laravel.log", "laravel-%Y-%m-%d.log"])
def test_a_log_that_cannot_be_written_is_a_problem_and_restart_warns(site, name):
    app, how = site.deploy("1"), as_the_workers()
    app.write("storage/logs/laravel-2020-01-01.log", "").chmod(0o444)
    (log := site.storage / "logs" / time.strftime(name, time.gmtime())).touch()
    chown_tree(site.storage, USER)
    log.chmod(0o555)
    (problem,) = findings(app, **how)("logs")
    assert problem["code"] == "filesystem.denied" and "2020" not in problem["message"]
    assert f"cannot write {log}, so" in restart(app, "--dry-run", **how).ok().err
    log.chmod(0o755)
    assert findings(app, **how)("logs") == []


def test_a_new_service_is_refused_for_a_log_that_cannot_be_written(site):
    needs.commands_for_other_users()
    app, user = site.deploy("1"), pwd.getpwnam("nobody")
    (log := app.write("storage/logs/laravel.log", "")).chmod(0o444)
    chown_tree(site.storage.parent, user.pw_uid)
    install = ("service", "supervisord", "--install", "--dry-run", "--user", user.pw_name)
    refused = app.queen(*install, "--name", "new", user=user.pw_uid)
    refused.fails(1, "filesystem.denied", log.resolve())


def test_no_rollback_is_advised_where_the_host_explains_the_crash(site, old):
    new = site.deploy("2", pool={"restart_backoff": 0})
    make_workers_exit(new, 1)
    new.write("storage/logs/laravel.log", "").chmod(0o444)
    failed = restart(new, **as_the_workers()).fails(1, "check.not_ready", "The likely cause")
    assert "roll back" not in failed.err


def test_an_env_file_that_is_newer_than_the_cached_configuration_is_said(site):
    app = site.deploy("1")
    cache, env = app.write("bootstrap/cache/config.php", "<?php return [];"), app.write(".env", "")
    os.utime(cache, (1, 1))
    assert "config:cache" in restart(app, "--dry-run").ok().err
    assert [each["status"] for each in findings(app)("cache")] == ["note"]
    os.utime(env, (0, 0))
    assert "config:cache" not in restart(app, "--dry-run").ok().err


def test_another_php_is_suggested_only_where_the_error_points_to_it(site):
    app = site.deploy("1")
    app.write("artisan", "<?php echo 'The timeout must be below retry_after.'; exit(1);")
    assert "--php" not in restart(app, "--dry-run").fails(1, "app.configuration").err
    app.write("artisan", "<?php echo 'Your dependencies require a PHP version >= 9'; exit(1);")
    failed = restart(app, "--dry-run").fails(1, "app.configuration", "--php", site.current)
    assert "--install" not in failed.err


def test_masters_that_others_keep_replacing_are_not_blamed_on_the_release(site):
    app = site.deploy("1", sample_boot_seconds=600)
    site.start_service(app)
    waiting = app.start(SCRIPTS / "queen", "supervisor", "restart", "--force")
    assert any("Waiting for the service" in line for line in waiting.stdout)
    while waiting.poll() is None:
        app.queen("supervisor", "terminate", "--wait", "5")
    failed = finish(waiting).fails(1, "check.not_ready", "started in turn", "another restart")
    assert "roll back" not in failed.err
