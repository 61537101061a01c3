"""Asking the app: as the service's user, for a limited time and output, and with no secrets."""

import os
from pathlib import Path

import pytest

from queen_app.app import App
from queen_installer.master import artisan
from queen_installer.master.errors import AppFailed, StateDenied
from queen_installer.system.users import User
from support import needs
from support.app import eventually
from support.needs import WORKER
from support.sample_master import give_artisan


def runner(app, uid=None, php=None, **more):
    user = User.of(os.geteuid() if uid is None else uid)
    return artisan.Runner(
        App(str(app.path), {}), user, php or needs.program("php"), {"A": "b"}, **more
    )


def test_the_configuration(app):
    give_artisan(app, {"timeout": 600, "retry_after": 630}, shutdown_grace=620)
    found = runner(app).configuration()
    assert found.state_directory == str(app.state)
    assert (found.timing.shutdown_grace, found.timing.pools) == (620, (("default", 600, 630),))


def test_php_runs_as_the_user_in_the_app_with_only_the_given_environment(app):
    needs.root()
    report = "[posix_getuid(), posix_getgroups(), getenv(), getcwd(), $argv]"
    app.write(
        "artisan", f"<?php echo json_encode(['state_directory' => json_encode({report}, 64)]);"
    )
    assert runner(app, WORKER).configuration().state_directory == (
        f'[{WORKER},[{WORKER}],{{"A":"b"}},"{app.path}",["artisan","queen:supervisor-config"]]'
    )


@pytest.mark.parametrize("name", ["artisan", "config", "bootstrap/cache", "storage", "."])
def test_root_runs_an_app_that_others_can_change_only_for_a_service_of_roots(app, name):
    needs.root()
    give_artisan(app)
    for folder in ("config", "bootstrap/cache"):
        (app.path / folder).mkdir(parents=True)
    os.chown(app.path / name, WORKER, -1)
    with pytest.raises(StateDenied, match="root does not run"):
        runner(app).configuration()
    assert runner(app, is_proven=True).configuration()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("<?php return [", "Unclosed '['"),
        ('<?php echo "\\n \\e[31mERROR\\e[0m  no  queues\\n"; exit(1);', "ERROR no queues"),
        ("<?php exit(3);", "it printed nothing"),
        ('\ufeff<?php echo \'{"state_directory": "/s"}\';', "starts with '\\ufeff'"),
        ("<?php echo 'Deprecated: x {}';", "starts with 'Deprecated: x'"),
        ("<?php echo '{}';", "state_directory"),
        ('<?php echo \'{"state_directory": "/a\\u0000"}\';', "control character"),
        ("<?php while (true) echo str_repeat('x', 9999);", "printed too much"),
        ("<?php while (true) fwrite(STDERR, str_repeat('x', 9999));", "printed too much"),
    ],
)
def test_an_app_that_fails_is_quoted(app, source, words):
    app.write("artisan", source)
    with pytest.raises(AppFailed) as caught:
        runner(app).configuration()
    assert words in caught.value.message


@pytest.mark.parametrize("script", ["wait", "exec >&- 2>&-; wait"])
def test_a_program_that_hangs_is_ended_with_its_children(app, monkeypatch, script):
    needs.linux()
    monkeypatch.setattr(artisan, "SECONDS", 0.3)
    with pytest.raises(AppFailed, match="did not end within"):
        runner(app).run(["/bin/sh", "-c", f"sleep 60 >&- 2>&- & echo $! > child; {script}"])
    child = int((app.path / "child").read_text())
    eventually(lambda: not Path(f"/proc/{child}/cwd").exists())


def test_a_missing_php_names_the_option(app):
    with pytest.raises(AppFailed, match="cannot run php99") as caught:
        runner(app, php="php99").configuration()
    assert "--php" in caught.value.hint
