"""`restart --overlap`, under a loop that starts `current` as a service manager would.

test_overlap_hosts.py runs it with real Laravel workers, under systemd and supervisord.
"""

import json
import os
import signal
import stat
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from queen_installer.master.operate import Master
from queen_installer.site import overlap, services
from queen_installer.system.reporter import SILENT
from queen_manifests.errors import CheckFailed
from support import needs, sample_master
from support.app import SCRIPTS, eventually, finish
from support.sample_master import finish_job, make_workers_exit, start_job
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

COMMAND = (SCRIPTS / "queen", "supervisor", "restart", "--force", "--overlap")
IS_TEMPORARY = "strpos(getenv('QUEEN_SUPERVISOR_EXITS_DIR'), '/overlap/')"


@pytest.fixture
def site(work, new_app, publisher, stack):
    return Site(work, new_app, publisher.release(binary=sample_master.engine()), stack)


@pytest.fixture
def old(site):
    app = site.deploy("1")
    site.start_service(app, env={"MARK": "service"}, umask=0o027)
    app.ready = ready(app)
    return app


def status_in(folder):
    file = folder / "status.json"
    return json.loads(file.read_text()) if file.exists() else {}


def proc(pid, key):
    return Path(f"/proc/{pid}/status").read_text().partition(f"\n{key}:")[2].split()[0]


def is_untouched(old):
    return ready(old)["pool_status"][0]["pids"] == old.ready["pool_status"][0]["pids"]


def cover(site, old, configuration=None, **how):
    """Return a restart whose temporary master is in a job, while the service's workers boot."""
    new = site.deploy("2", **configuration or {})
    hold = "for (; $argv[1] === 'queue:work' && is_file('hold'); clearstatcache()) usleep(9999);"
    add_to_artisan(new, f"if (!{IS_TEMPORARY}) {hold}")
    new.write("hold", "")
    command = new.start(*COMMAND, **how)
    eventually(lambda: status_in(old.state)["pid"] != old.ready["pid"])
    start_job(new)
    return new, command, old.state / "overlap"


def let_the_service_boot(new, temporary):
    (new.path / "hold").unlink()
    eventually(lambda: status_in(temporary)["state"] == "terminating")


def kill_the_child(command, temporary):
    os.kill(int(proc(status_in(temporary)["pid"], "PPid")), signal.SIGKILL)
    assert "Run this again" in command.communicate()[1]
    eventually(lambda: status_in(temporary)["state"] == "terminating")


def test_the_temporary_master_is_like_the_running_one_is_shown_and_drains_last(site, old):
    new, command, temporary = cover(site, old, env={"MARK": "deploy", "MORE": "deploy"})
    (worker,) = (status := status_in(temporary))["pool_status"][0]["pids"]
    variables = Path(f"/proc/{worker}/environ").read_text()
    assert "MARK=service\0" in variables and "=deploy\0" not in variables
    assert (proc(worker, "Umask"), proc(worker, "Uid")) == ("0027", str(USER))
    assert release_of(status) == str(new.path)
    for fd in (1, 2):
        assert os.stat(f"/proc/{worker}/fd/{fd}").st_mode == stat.S_IFREG | 0o600
    assert f"temporary master (PID {status['pid']})" in new.queen("supervisor", "status").ok().out

    let_the_service_boot(new, temporary)
    paused = new.queen("supervisor", "pause", "--wait", "0.5")
    paused.fails(1, "control.timeout", "the temporary master")
    assert new.queen("supervisor", "--json").json["temporary_pid"] == status["pid"]
    assert command.poll() is None
    finish_job(new)
    done = finish(command).ok()
    assert done.err == "" and "Ready: " in done.out and "pid=" not in done.out
    assert old.events() == ["job started", "job finished"] and not temporary.exists()
    new.queen("supervisor", "pause", "--wait").ok()
    assert "temporary_pid" not in new.queen("supervisor", "--json").json


def test_workers_that_crash_leave_the_old_ones_and_only_the_cause_is_shown(site, old):
    new = site.deploy("2", pool={"restart_backoff": 0}, sample_warning="An early line.")
    add_to_artisan(new, f"{IS_TEMPORARY} && print 'At http://name:s3cret@broker/' . PHP_EOL;")
    make_workers_exit(new, 1)
    failed = restart(new, "--overlap").fails(1, "check.not_ready", "keep crashing")
    failed.fails(1, "check.not_ready", f"the earlier release, {old.path}.", "To roll back")
    assert "from the log: At http://broker/" in failed.err and "s3cret" not in failed.err
    assert "from the log: An early line" not in failed.err
    assert is_untouched(old) and not (old.state / "overlap").exists() and not processes_in(new.path)


def test_a_checkout_that_is_updated_in_place_must_be_rolled_back_at_once(old):
    make_workers_exit(old, 1)
    restart(old, "--overlap").fails(1, "check.not_ready", "Roll back now")


def test_a_temporary_master_that_exits_is_not_waited_for(site, old):
    new = site.deploy("2")
    add_to_artisan(new, f"is_dir('{old.state}/overlap') && fputs(STDERR, 'No room.') && exit(1);")
    failed = restart(new, "--overlap").fails(1, "check.not_ready", "has exited", "No room.")
    assert "roll back" not in failed.err and is_untouched(old)
    assert not (old.state / "overlap").exists()


def test_it_drains_last_even_if_the_services_master_fails(site, old):
    new, command, temporary = cover(site, old, configuration={"pool": {"restart_backoff": 0}})
    make_workers_exit(new, 1)
    let_the_service_boot(new, temporary)
    assert command.poll() is None
    finish_job(new)
    finish(command).fails(1, "check.not_ready", "The new master keeps trying")
    assert old.events() == ["job started", "job finished"] and not temporary.exists()


def test_a_job_of_the_temporary_masters_that_is_killed_at_the_grace_is_reported(site, old):
    short = {"pool": {"timeout": 0.1}, "shutdown_grace": 1}
    new, command, _ = cover(site, old, configuration=short)
    (new.path / "hold").unlink()
    assert "workers of default/default were killed" in finish(command).ok().err


def test_it_goes_on_when_its_terminal_closes(site, old):
    window, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    wrap = (needs.program("setsid"), "--ctty")
    new, command, temporary = cover(site, old, wrap=wrap, **streams)
    os.close(terminal)
    os.close(window)
    assert command.wait(30) != 0
    let_the_service_boot(new, temporary)
    finish_job(new)
    eventually(lambda: not temporary.exists())
    assert old.events() == ["job started", "job finished"]


def test_the_next_restart_waits_for_a_master_whose_child_was_killed_and_clears_up(site, old):
    new, command, temporary = cover(site, old)
    kill_the_child(command, temporary)
    (new.path / "hold").unlink()
    restart(new, "--wait", "0.3").fails(1, "control.timeout", "Nothing was stopped")
    finish_job(new)
    assert "beside the old ones" not in restart(new).ok().out
    assert old.events() == ["job started", "job finished"] and not temporary.exists()


def test_a_release_that_is_replaced_while_its_workers_start_stops_nothing(site, old):
    new = site.deploy("2")
    add_to_artisan(new, f"{IS_TEMPORARY} && exec('ln -sfn {old.path} {site.current}');")
    os.chown(site.current.parent, USER, -1)
    restart(new, "--overlap").fails(1, "check.not_current", "Nothing was stopped")
    assert is_untouched(old) and not (old.state / "overlap").exists()


def test_a_state_directory_that_has_moved_is_made_and_locked_for_it(site, old):
    site.storage.chmod(0o2755)
    new, moved = site.deploy("2"), site.storage / "moved"
    new.write(".env", f"QUEEN_SUPERVISOR_STATE_DIRECTORY={moved}\n")
    start_job(old)
    command = new.start(*COMMAND, **as_the_workers())
    assert any("Letting the old master" in line for line in command.stdout)
    assert status_in(moved / "overlap")["state"] == "running"
    assert subprocess.run([needs.program("flock"), "-n", moved, "true"]).returncode == 1
    finish_job(old)
    finish(command).ok()
    assert not (moved / "overlap").exists()


def test_with_no_master_it_is_a_plain_restart(site):
    app = site.deploy("1")
    command = app.start(*COMMAND)
    assert "none to stop" in [command.stdout.readline() for _ in range(2)][-1]
    site.start_service(app)
    assert "temporary" not in finish(command).ok().out


def test_a_dry_run_starts_no_worker(site, old):
    new = site.deploy("2", switch=False)
    add_to_artisan(new, "$argv[1] === 'queue:work' && touch('worked');")
    restart(new, "--overlap", "--dry-run").ok()
    assert not ((new.path / "worked").exists() or (old.state / "overlap").exists())
    assert not processes_in(new.path)


def printed(app, *words):
    return app.queen("service", *words, "--user", "daemon").ok().out


def lost(app, text):
    file = app.write(f"definition{hash(text)}", text)  # A process reads a named file only once.
    return services.from_file(str(file)).ours[0].lost_outside()


def test_a_unit_is_refused_for_each_key_that_is_not_known_to_be_harmless(installed):
    unit = printed(installed, "systemd")
    harmless = "StandardOutput=null\nLogLevelMax=info\nMemoryMax=1G\nLimitNOFILE=9\nCPUQuota=9%"
    assert lost(installed, f"{unit}[Unit]\nAfter=a.service\n[Service]\n{harmless}") == []
    for line in ("Group=staff", "NewKey=1", "ExecStartPre=/bin/true", "RuntimeDirectory=queen"):
        assert lost(installed, f"{unit}[Service]\n{line}") == [f"{line.partition('=')[0]}="]
    kept = "[Service]\nRuntimeDirectory=queen\nRuntimeDirectoryPreserve=yes"
    assert lost(installed, unit + kept) == []
    assert "ProtectSystem=" in lost(installed, printed(installed, "systemd", "--hardened"))
    wrapped = unit.replace("\nExecStart=", "\nExecStart=/usr/bin/firejail ")
    assert "firejail in its command" in lost(installed, wrapped)


def test_a_program_is_refused_for_an_unknown_key_or_a_wrapper(installed):
    program = printed(installed, "supervisord")
    assert lost(installed, f"{program}umask=027\nstderr_logfile=NONE\n") == []
    assert lost(installed, f"{program}new_key=1\n") == ["new_key="]
    assert lost(installed, program.replace("command=", "command=nice ")) == ["nice in its command"]
    assert lost(installed, "[program:a]\ncommand=/srv/run.sh\n") == ["a script in its command"]


@pytest.mark.parametrize(
    ("lines", "launcher", "words"),
    [
        ("Group=staff", "launcher", "has Group=, which"),
        ("", None, "by a launcher"),
        ("StateDirectory=queen-never-made", "launcher", "has not yet made"),
        ("SyslogIdentifier=never-made", "launcher", "environment cannot be seen"),
        ("StateDirectory=.", "launcher", "environment cannot be seen"),
    ],
)
def test_a_refusal_gives_its_reason(app, lines, launcher, words):
    unit = app.write("a.service", f"[Service]\nExecStart={app.service_launcher}\n{lines}")
    service = services.from_file(str(unit)).ours[0]
    state_dir = f"/var/lib/{lines.partition('=')[2]}"
    site = SimpleNamespace(service=service, launcher=launcher, state_dir=state_dir)
    with pytest.raises(CheckFailed, match=words):
        overlap.require_possible(site, Master(str(app.state)))


def test_a_temporary_master_that_does_not_end_is_left_running_and_named(app, stack, monkeypatch):
    process = stack.enter_context(app.start("sh", "-c", "trap '' TERM; echo; exec sleep 99"))
    stack.callback(process.kill)
    process.stdout.readline()
    monkeypatch.setattr(overlap, "attempts", lambda _: [False, True])
    said = []
    master = Master(str(app.state), reporter=SILENT._replace(note=said.append, waiting=said.append))
    StateFolder(app.state, stack).hold()
    overlap._drain(master, process)
    assert process.poll() is None and app.state.exists()
    assert said[0] == "the master is stopping" and f"(PID {process.pid}) has not ended" in said[-1]
