"""What `queen service` prints."""

import os

import pytest
import yaml

from support import needs
from support.app import SCRIPTS, chown_tree, snapshot
from support.state import configuration

DEADLINES = {
    "systemd": "TimeoutStopSec=",
    "supervisord": "stopwaitsecs=",
    "kubernetes": "GracePeriodSeconds: ",
}


@pytest.mark.parametrize(("manager", "key"), DEADLINES.items())
def test_the_stop_deadline_is_above_the_grace(app, manager, key, request):
    assert f"{key}90\n" in app.queen("service", manager).ok().out
    state = request.getfixturevalue("state")
    state.status(state="stopped", configuration=configuration(shutdown_grace=600))
    before = snapshot(app.path)
    assert f"{key}615\n" in app.queen("service", manager).ok().out
    assert snapshot(app.path) == before
    state.write("status.json", "{")
    app.queen("service", manager).fails(78, "settings.shutdown_grace")
    assert f"{key}45\n" in app.queen("service", manager, "--shutdown-grace", "30").ok().out


@pytest.mark.parametrize("manager", DEADLINES)
@pytest.mark.parametrize(
    "option",
    ["--php", "--install-path", "--state-dir", "--launcher", "--user", "--name", "--writable"],
)
def test_a_newline_is_refused(app, manager, option):
    assert (
        app.queen("service", manager, option, "/a\nUser=root").fails(78, "settings.invalid").out
        == ""
    )


@pytest.mark.parametrize("manager", DEADLINES)
def test_it_carries_the_launchers_settings_and_no_secret(app, manager):
    app.write(".env", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={'1' * 64}\n")
    env = {"LARAVEL_STORAGE_PATH": "/data", "QUEEN_SUPERVISOR_MIRROR_TOKEN": "hunter2"}
    text = (
        app.queen(
            "service", manager, "--supervisor-version", "0.9.0", "--install-path", "bin", env=env
        )
        .ok()
        .out
    )
    assert all(value in text for value in ("0.9.0", f"{app.path}/bin", "LARAVEL_STORAGE_PATH"))
    assert "hunter2" not in text and "1" * 64 not in text


def test_the_vendored_launcher_is_used_where_it_exists(app):
    app.write("vendor/bin/queen-supervisor", "#!/usr/bin/env php\n<?php // queen-mq/php-client")
    assert f"ExecStart={SCRIPTS}/queen-supervisor " in app.queen("service", "systemd").ok().out
    app.queen("vendor").ok()
    assert f"ExecStart={app.vendored} " in app.queen("service", "systemd").ok().out


def test_a_working_directory_reached_through_current_stays_so(app, work):
    (work / "current").symlink_to(app.path)
    text = (
        app.queen("service", "systemd", cwd=work / "current", env={"PWD": work / "current"})
        .ok()
        .out
    )
    assert f"WorkingDirectory={work}/current\n" in text and str(app.path) not in text
    assert (
        f"WorkingDirectory={app.path}\n" in app.queen("service", "systemd", env={"PWD": "/etc"}).out
    )


def test_what_would_stop_it_from_starting_is_pointed_out(app):
    app.tree.parent.chmod(0o775)
    notes = app.queen("service", "systemd", "--user", os.geteuid()).ok().err
    assert "is not installed" in notes and f"chmod go-w {app.tree.parent}" in notes


def test_a_deploy_users_own_tree_is_trusted(installed):
    needs.commands_for_other_users()
    chown_tree(installed.path, needs.STRANGER)
    assert (
        "TRUSTED_OWNER" not in installed.queen("service", "systemd").ok().out.partition("note")[0]
    )
    text = installed.queen("service", "systemd", user=needs.STRANGER).ok().out
    assert f"QUEEN_SUPERVISOR_TRUSTED_OWNER={needs.STRANGER}\n" in text


def test_root_never_prepares_a_folder_that_another_user_could_redirect(app, work):
    (work / "theirs").mkdir()
    text = app.queen("service", "systemd", "--state-dir", work / "theirs/state").ok().out
    assert "=+" not in text and "ExecStartPre=/bin/mkdir" in text


@pytest.mark.parametrize("folder", ["/var/www/html", "/a b/$(HOME)/$$/%/'\"\\: #\U0001f41d"])
def test_kubernetes(app, work, folder):
    text = (
        app.queen("service", "kubernetes", "--app-dir", folder, "--user", "1000", "--name", "123")
        .ok()
        .out
    )
    (work / "deployment.yaml").write_text(text)
    validate = (SCRIPTS / "kubernetes-validate", "--strict", work / "deployment.yaml")
    app.run(*validate).ok()
    pod = yaml.safe_load(text)["spec"]["template"]["spec"]
    (container,), literal = pod["containers"], folder.replace("$", "$$")
    assert container["workingDir"] == folder
    assert container["command"][:3] == ["/usr/bin/tini", "--", "queen-supervisor"]
    assert container["command"][-1] == f"{literal}/artisan"
    assert container["securityContext"]["readOnlyRootFilesystem"] is True
    assert container["volumeMounts"][0] == {
        "name": "state",
        "mountPath": container["env"][0]["value"],
        "subPath": "private",
    }
    assert f"{folder}/storage" not in [mount["mountPath"] for mount in container["volumeMounts"]]
    (work / "deployment.yaml").write_text(text.replace("livenessProbe", "lifenessProbe"))
    assert app.run(*validate).code != 0


@pytest.mark.parametrize("folder", ["/var/lib", "/tmp", "/"])
def test_a_shared_folder_is_never_made_the_state_directory(app, folder):
    result = app.queen("service", "systemd", "--state-dir", folder, "--shutdown-grace", "75")
    assert result.fails(1, "state.shared").out == ""


def test_jobs_do_not_run_as_root_just_because_root_made_the_state_directory(app):
    needs.root()
    app.state.mkdir(0o700)
    assert "User=www-data" in app.queen("service", "systemd").ok().out


@pytest.mark.parametrize("manager", ["systemd", "supervisord"])
def test_a_state_directory_that_nothing_can_create_is_pointed_out(installed, manager):
    needs.root()
    assert "cannot create it" in installed.queen("service", manager).ok().err


@pytest.mark.parametrize("folder", ["storage", "/run/queen-supervisor"])
def test_a_volume_never_hides_the_engine_or_its_state(app, folder):
    app.queen("service", "kubernetes", "--writable", folder).fails(78, "settings.invalid", "hide")


@pytest.mark.parametrize("option", ["--image", "--init", "--queen"])
def test_a_newline_is_refused_in_what_only_kubernetes_takes(app, option):
    words = ("service", "kubernetes", "--launcher", "/launcher", option, "a\nb")
    app.queen(*words).fails(78, "settings.invalid")
