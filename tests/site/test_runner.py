"""Asking the app: as the service's user, for a limited time and output, and with no secrets."""

import os
from pathlib import Path

import pytest

from queen_installer.site import preflight
from queen_installer.site import runner as running
from queen_installer.site.runner import AppFailed, in_brief
from queen_installer.system.users import User
from queen_manifests.errors import CheckFailed, QueenError
from support import needs
from support.app import eventually
from support.needs import WORKER
from support.sample_master import give_artisan


def runner(app, uid=None, php=None):
    user = User.of(os.geteuid() if uid is None else uid)
    return running.Runner(str(app.path), user, php or needs.program("php"), {"A": "b"})


def configuration(app, **how):
    return preflight.configuration(runner(app, **how), lambda _: "name it")


def test_the_configuration(app):
    pool = {"timeout": 600, "retry_after": 630, "queues": ["high", "low"], "max_time": 60}
    give_artisan(app, pool, shutdown_grace=620, a_key_of_tomorrow={"a": 1})
    found = configuration(app)
    assert found.state_directory == str(app.state)
    assert (found.timing.shutdown_grace, found.timing.pools) == (620, (("default", 600, 630),))
    assert found.recycling == ("default",)


def test_php_runs_in_the_app_with_only_the_given_environment_and_never_for_another_user(app):
    report = "[getenv(), getcwd(), $argv]"
    app.write(
        "artisan", f"<?php echo json_encode(['state_directory' => json_encode({report}, 64)]);"
    )
    assert configuration(app).state_directory == (
        f'[{{"A":"b"}},"{app.path}",["artisan","queen:supervisor-config"]]'
    )
    with pytest.raises(QueenError, match=f"the workers run as {WORKER}"):
        configuration(app, uid=WORKER)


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
    with pytest.raises(CheckFailed) as caught:
        configuration(app)
    assert words in caught.value.message


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (
            "Failed to parse dotenv file. Encountered unexpected whitespace at [s3] cret].",
            "Failed to parse dotenv file. Encountered unexpected whitespace at [***].",
        ),
        (
            'invalid type: string "s3\\", expected \\"cret", expected u64 at line 1 column 9',
            "invalid type: string ***, expected u64 at line 1 column 9",
        ),
        (
            "invalid type: integer `123`, expected a string",
            "invalid type: integer ***, expected a string",
        ),
        (
            "unknown variant `s3cret`, expected `a` or `b`",
            "unknown variant ***, expected `a` or `b`",
        ),
        ('invalid type: string "' + "s3cret" * 9999, "invalid type: string ***"),
        ("invalid type: sequence, expected a map", "invalid type: sequence, expected a map"),
    ],
    ids=range(6),
)
def test_a_value_that_an_error_quotes_is_blanked(output, shown):
    assert in_brief(output) == shown


@pytest.mark.parametrize("script", ["wait", "exec >&- 2>&-; wait"])
def test_a_program_that_hangs_is_ended_with_its_children(app, monkeypatch, script):
    needs.linux()
    monkeypatch.setattr(running, "SECONDS", 0.3)
    with pytest.raises(AppFailed, match="did not end within"):
        runner(app).run(["/bin/sh", "-c", f"sleep 60 >&- 2>&- & echo $! > child; {script}"])
    child = int((app.path / "child").read_text())
    eventually(lambda: not Path(f"/proc/{child}/cwd").exists())


def test_a_missing_php_names_the_option(app):
    with pytest.raises(AppFailed, match="cannot run php99") as caught:
        configuration(app, php="php99")
    assert "--php" in caught.value.hint
