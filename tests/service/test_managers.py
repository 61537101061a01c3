"""Our definitions under real supervisord, systemd and tini."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from queen_installer.doctor import environment_files
from support import needs
from support.app import eventually, finish, flip_a_byte
from support.managers import Supervisord, Systemd

AWKWARD = "a b%n $HOME ${X} 'q' \"d\" \\x ;c #h"
USER = "www-data"


@pytest.fixture
def work():
    """Outside /tmp, which systemd hides from the service."""
    needs.root()
    path = Path(tempfile.mkdtemp(prefix="queen-test-", dir="/srv"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def deploy(new_app, master_release, work):
    """Make a release of the app as a zero-downtime deploy does, and point `current` at it."""

    def deploy(name, base="site", *install):
        app, storage = new_app(f"{base}/releases/{name}"), work / base / "storage"
        storage.mkdir(exist_ok=True)
        shutil.chown(storage, USER)
        (app.path / "storage").rmdir()
        (app.path / "storage").symlink_to(storage)
        app.queen("lock", *master_release.pinned).ok()
        app.install(*master_release.signed, *install).ok()
        app.queen("vendor", "--python", needs.python("3")).ok()
        (work / base / "next").symlink_to(app.path)
        app.current = (work / base / "next").rename(work / base / "current")
        return app

    return deploy


def ready(app, *options):
    return (
        app.queen("supervisor", "status", "--check", "--wait", "30", "--json", *options).ok().json
    )


@pytest.mark.parametrize("kind", [Supervisord, Systemd])
@pytest.mark.parametrize("base", ["site", AWKWARD], ids=["plain", "awkward"])
def test_start_stop_terminate_and_tamper(deploy, work, stack, kind, base):
    manager, tree = kind(work, stack), ("--install-path", work / f"{base} bin")
    first = deploy("1", base, *tree)
    definition = first.queen(
        "service", kind.kind, "--app-dir", first.current, "--user", USER, *tree
    )
    assert definition.ok().err == "" and "releases/1" not in definition.out
    assert manager.start(definition.out)
    status = ready(first)
    assert status["pid"] == manager.main_pid()
    assert first.state.stat().st_uid == pwd.getpwnam(USER).pw_uid
    first.write("unit", definition.out)
    first.queen("doctor", "--unit", "unit", *tree).ok()

    manager.stop()
    assert first.events() == [f"started {status['pid']}", "SIGTERM", "job finished"]
    assert manager.start_again()
    running = ready(first)

    # Only the new release can start now, so a fresh master proves that `current` was followed.
    second = deploy("2", base, *tree)
    first.lock.write_text("spoiled")
    second.queen("supervisor", "terminate", "--wait").ok()
    fresh = ready(second)
    assert fresh["instance_id"] != running["instance_id"] and fresh["pid"] == manager.main_pid()

    manager.stop()
    starts = second.events()
    flip_a_byte(next(tree[1].glob("*/*/queen-supervisor")))
    assert not manager.start_again()
    assert second.events() == starts


@pytest.mark.parametrize("place", ["/run/queen", "/var/lib/queen", "{work}/roots/state"])
def test_systemd_prepares_a_state_directory_elsewhere(deploy, work, stack, place):
    app, manager, place = deploy("1"), Systemd(work, stack), place.format(work=work)
    (work / "roots").mkdir()
    assert manager.start(
        app.queen("service", "systemd", "--user", USER, "--state-dir", place).ok().out
    )
    eventually(lambda: manager.inside("test", "-f", f"{place}/status.json").returncode == 0)
    assert manager.inside("stat", "-c", "%a %U", place).stdout == f"700 {USER}\n"


def test_under_systemds_hardening_php_works_and_the_engine_cannot_be_rewritten(deploy, work, stack):
    app, manager = deploy("1", "site", "--owner", USER), Systemd(work, stack)
    for folder in ("uploads", "elsewhere", "logs"):
        (work / folder).mkdir()
        shutil.chown(work / folder, USER)
    (app.path / "storage/logs").symlink_to(work / "logs")
    job = app.write(
        "job.php",
        f"""<?php
        if (pcntl_fork() === 0) exit;
        pcntl_wait($status);
        $done = [
            preg_match('/(a|b)+c/', 'abc'), exec('echo child'), (bool) tempnam('/tmp', 'job'),
            (bool) stream_socket_server('tcp://127.0.0.1:0'), touch('{work}/uploads/file'),
            @touch('{work}/elsewhere/file'), @touch('{app.binary}'),
        ];
        file_put_contents('storage/logs/job', json_encode($done));""",
    )
    unit = app.queen("service", "systemd", "--user", USER, "--writable", work / "uploads").ok().out
    assert manager.start(
        unit.replace("ExecStart=", f"ExecStartPre={needs.program('php')} {job}\nExecStart=")
    )
    assert (app.path / "storage/logs/job").read_text() == '[1,"child",true,true,true,false,false]'


def test_doctor_reads_an_environment_file_as_systemd_does(work, stack):
    (work / "file").write_bytes(
        b"# K0=comment\n; K1=comment\n\n  K2 = inner  space \r\nK3=${K2}/x # not a comment\n"
        b'K4=\'single \\n\nK5=inside\'\nK6="a \\"b\\" \\$c \\d \\\nK7=inside"\n'
        b"K8=one\\\ntwo \\\\ 'q'\nK9='a' \"b\" c\nK10=\nK11=old\nK11=new\nexport K12=no\nK13\n"
    )
    unit = f"[Service]\nType=oneshot\nEnvironmentFile={work}/file\nExecStart=/usr/bin/env -0"
    manager = Systemd(work, stack)
    assert manager.start(unit)
    pairs = [entry.split("=", 1) for entry in manager.log.read_text().split("\0")[:-1]]
    theirs = {name: value for name, value in pairs if name.startswith("K")}
    assert len(theirs) == 8 and environment_files.parse((work / "file").read_bytes()) == theirs


def test_the_kubernetes_command_under_tini_as_pid_1(deploy, work, stack):
    needs.namespaces()
    app, state = deploy("1", AWKWARD), work / "volume"
    options = (
        "--app-dir",
        app.current,
        "--user",
        USER,
        "--state-dir",
        state,
        "--init",
        needs.program("tini"),
    )
    pod = yaml.safe_load(app.queen("service", "kubernetes", *options).ok().out)["spec"]["template"][
        "spec"
    ]
    container, uid = pod["containers"][0], pod["securityContext"]["runAsUser"]
    state.mkdir(0o700)
    os.chown(state, uid, uid)

    def expanded(words):
        return [word.replace("$$", "$") for word in words]

    env = {entry["name"]: expanded([entry["value"]])[0] for entry in container["env"]}

    def start():
        pid_1 = [
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            f"--setuid={uid}",
            f"--setgid={uid}",
        ]
        process = app.start(
            *expanded(container["command"]), wrap=pid_1, env=env, cwd=container["workingDir"]
        )
        stack.callback(process.kill)
        return process

    def probe(name):
        return app.queen(*container[name]["exec"]["command"][1:], env=env).code

    def init_of(process):
        return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())

    process = start()
    first = ready(app, "--state-dir", state)
    assert first["pid"] == 2, "the init's only child"
    assert probe("livenessProbe") == probe("readinessProbe") == 0
    os.kill(init_of(process), signal.SIGTERM)
    finish(process).ok()
    assert app.events() == ["started 2", "SIGTERM", "job finished"]
    assert probe("livenessProbe") == probe("readinessProbe") == 1

    process = start()
    assert ready(app, "--state-dir", state)["instance_id"] != first["instance_id"]
    app.queen("supervisor", "terminate", "--wait", env=env).ok()
    finish(process).ok()
    flip_a_byte(app.binary)
    finish(start()).fails(70, "binary.mismatch")


@pytest.mark.parametrize("base", ["site", AWKWARD], ids=["plain", "awkward"])
def test_systemd_analyze(deploy, work, base):
    analyze, app = needs.program("systemd-analyze"), deploy("1", base)
    unit = work / "queen-supervisor.service"
    unit.write_text(app.queen("service", "systemd", "--app-dir", app.current).ok().out)
    verified = app.run(analyze, "verify", "--recursive-errors=no", unit)
    assert (verified.code, verified.err) == (0, "")
    subprocess.run([analyze, "security", "--offline=true", "--threshold=25", unit], check=True)
    unit.write_text(unit.read_text().replace("KillMode", "KilMode"))
    assert app.run(analyze, "verify", "--recursive-errors=no", unit).code != 0
