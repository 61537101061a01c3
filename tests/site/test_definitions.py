"""What `queen service systemd` and `supervisord` print."""

import os
import pwd

import pytest

from support import needs
from support.app import chown_tree, snapshot
from support.needs import STRANGER, WORKER
from support.sample_master import give_artisan
from support.state import configuration

DEADLINES = {"systemd": "TimeoutStopSec=", "supervisord": "stopwaitsecs="}
ME = ("--user", os.geteuid())


def unit(app, *options, **how):
    return app.queen("service", "systemd", *options, **how).ok().out


@pytest.mark.parametrize(("manager", "key"), DEADLINES.items())
def test_the_stop_deadline_is_an_hour_or_outlasts_the_grace(app, state, manager, key):
    def printed(*options):
        return app.queen("service", manager, *ME, *options).ok().out

    assert f"{key}3600\n" in printed()
    assert f"{key}4015\n" in printed("--shutdown-grace", "4000")
    state.status(state="stopped", configuration=configuration(shutdown_grace=5000))
    assert f"{key}5015\n" in printed()
    give_artisan(app, shutdown_grace=6000)
    before = snapshot(app.path)
    assert f"{key}6015\n" in printed("--shutdown-grace", "30")
    assert snapshot(app.path) == before


@pytest.mark.parametrize(
    "option",
    ["--php", "--install-path", "--state-dir", "--launcher", "--user", "--name", "--writable"],
)
def test_a_newline_is_refused(app, option):
    refused = app.queen("service", "systemd", option, "/a\nUser=root")
    assert refused.fails(78, "settings.invalid").out == ""


@pytest.mark.parametrize(
    "words",
    [
        "supervisord --image x",
        "supervisord --hardened",
        "systemd --dry-run",
        "systemd --wait 5",
        "systemd --json",
        "systemd --install --wait 0",
        "systemd --uninstall --install",
        "systemd --uninstall --hardened",
        "systemd --uninstall --no-hardened",
        "systemd --no-hardened --writable /srv",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(app, words):
    app.queen("service", *words.split()).fails(2, "usage.invalid")


@pytest.mark.parametrize("manager", DEADLINES)
def test_it_carries_the_launchers_settings_and_no_secret(app, manager):
    app.write(".env", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={'1' * 64}\n")
    env = {"LARAVEL_STORAGE_PATH": "/data", "APP_ENV": "staging", "COMPOSER_BIN_DIR": "tools"}
    env["QUEEN_SUPERVISOR_MIRROR_TOKEN"] = "hunter2"
    options = ("--supervisor-version", "0.9.0", "--install-path", "bin")
    text = app.queen("service", manager, *options, env=env).ok().out
    for value in ("0.9.0", f"{app.path}/bin", "/data", "staging"):
        assert value in text
    assert f"{app.path}/tools/queen-supervisor-launcher" in text
    assert "hunter2" not in text and "1" * 64 not in text


def test_systemd_starts_python_and_not_a_file_of_the_app(installed):
    """That is what SELinux allows."""
    assert f"ExecStart=/usr/bin/python3 -IS {installed.service_launcher} " in unit(installed)
    installed.queen("vendor", "--python", python := needs.python("3.9")).ok()
    assert f"ExecStart={python} -IS {installed.service_launcher} " in unit(installed)
    assert "ExecStart=/opt/launcher --php" in unit(installed, "--launcher", "/opt/launcher")


def test_a_launcher_that_is_not_ours_is_started_as_it_is(app):
    assert f"ExecStart=/usr/bin/python3 -IS {app.service_launcher} " in unit(app)
    app.write(app.service_launcher, "#!/bin/sh\n")
    assert f"ExecStart={app.service_launcher} " in unit(app)


def test_only_what_lies_in_a_release_is_named_through_the_live_link(new_app, work):
    app, live = new_app("site/releases/42"), work / "site/current"
    live.symlink_to(app.path)
    assert f" {live}/vendor/bin/queen-supervisor-launcher " in unit(app)
    app.write("composer.json", f'{{"config": {{"bin-dir": "{work}/tools"}}}}')
    assert f"={work}/tools/queen-supervisor-launcher " in unit(app)


def test_a_launcher_behind_a_symlink_is_named_by_a_path_that_reaches_it(app, work):
    app.write("composer.json", '{"config": {"bin-dir": "linked/../tools"}}')
    (work / "shared/deep").mkdir(parents=True)
    (app.path / "linked").symlink_to(work / "shared/deep")
    written = app.queen("vendor", "--json").ok()
    (launcher,) = work.rglob("queen-supervisor-launcher")
    assert f"{launcher} --php" in unit(app), written.out


@pytest.mark.parametrize(
    ("app_folder", "link", "target", "followed"),
    [
        ("releases/42", "current", "releases/42", "current"),
        ("releases/43", "current", "releases/42", "current"),
        ("releases/42/api", "current", "releases/42", "current/api"),
        ("releases/42", "live", "releases/42", "live"),
        ("builds/42", "current", "builds/42", "current"),
        ("releases/42", "release", "releases/42", "releases/42"),
        ("shop", "current", "releases/42", "shop"),
        ("shop.example-deploy/1001", "shop.example", "shop.example-deploy/1001", "shop.example"),
        ("shop.example-deploy/1002", "shop.example", "shop.example-deploy/1001", "shop.example"),
        ("versions/42", "www", "versions/42", "www"),
    ],
)
def test_it_follows_the_live_link_with_no_pwd(new_app, work, app_folder, link, target, followed):
    app = new_app(f"site/{app_folder}")
    (work / "site" / target).mkdir(parents=True, exist_ok=True)
    (work / "site" / link).symlink_to(target)
    assert f"WorkingDirectory={work}/site/{followed}\n" in unit(app, env={"PWD": "/etc"})


def test_a_link_that_was_typed_is_kept_and_a_strangers_is_not_followed(app, work):
    (work / "current").symlink_to(app.path)
    (work / "other").symlink_to(app.path)
    assert f"WorkingDirectory={work}/other\n" in unit(app, env={"PWD": work / "other"})
    needs.root()
    (work / "other").unlink()
    os.lchown(work / "current", STRANGER, -1)
    assert f"WorkingDirectory={app.path}\n" in unit(app)


def test_where_the_live_link_is_not_clear_it_is_asked_for(new_app, work):
    first, second = new_app("site/builds/1"), new_app("site/builds/2")
    (work / "site/.env").touch()
    for app in (first, second):
        (app.path / ".env").symlink_to(work / "site/.env")
    (work / "outside").symlink_to(second.path)
    second.queen("service", "systemd").fails(78, "settings.app_dir", first.path, "--app-dir")
    assert f"WorkingDirectory={work}/outside\n" in unit(second, "--app-dir", work / "outside")
    assert f"WorkingDirectory={second.path}\n" in unit(second, "--app-dir", second.path)
    for name in ("blue", "green"):
        (work / "site" / name).symlink_to(second.path)
    second.queen("service", "systemd").fails(78, "settings.app_dir", "site/blue", "site/green")
    (work / "site/current").symlink_to(second.path)
    assert f"WorkingDirectory={work}/site/current\n" in unit(second)


def test_what_would_stop_it_from_starting_is_pointed_out(app, release):
    give_artisan(app)
    assert "supervisor-install" in app.queen("service", "systemd", *ME).ok().err
    app.install(*release.pinned).ok()
    assert "may not start" not in app.queen("service", "systemd", *ME).ok().err
    app.state.parent.chmod(0o775)
    assert "writable by its group" in app.queen("service", "systemd", *ME).ok().err


@pytest.mark.parametrize(
    ("script", "user"),
    [
        ("true", "www-data"),
        ("mkdir -m 700 storage/queen-supervisor", "www-data"),
        (f"chown {WORKER} storage", "www-data"),
        (f"chown -R {STRANGER} .", STRANGER),
        (f"chown -R {STRANGER} .; chmod -R 777 storage", STRANGER),
        (f"chown -R {STRANGER} .; chown www-data storage", STRANGER),
        (f"chown -R {STRANGER}:www-data .; chmod 775 storage", STRANGER),
        (f"chown -R {STRANGER} .; setfacl -m u:www-data:rwx storage", STRANGER),
    ],
)
def test_a_printed_definition_takes_no_user_from_storage_and_never_root(app, script, user):
    needs.root()
    needs.program("setfacl")
    app.run("sh", "-ec", script).ok()
    assert f"User={user}\n" in unit(app)


def test_the_releases_owner_cannot_choose_another_user(app, work):
    needs.root()
    (work / "theirs").mkdir()
    os.chown(work / "theirs", WORKER, -1)
    app.write(".env", f"QUEEN_SUPERVISOR_STATE_DIRECTORY={work}/theirs")
    chown_tree(app.path, STRANGER)
    assert f"User={STRANGER}\n" in unit(app)


def test_supervisord_gives_jobs_their_users_home(app):
    me = pwd.getpwuid(os.geteuid())
    text = app.queen("service", "supervisord", *ME).ok().out
    assert f'environment=HOME="{me.pw_dir}",LOGNAME="{me.pw_name}"' in text


def test_root_prepares_only_a_folder_that_no_other_user_chose(app, work):
    needs.root()
    (work / "theirs").mkdir()
    text = unit(app, "--state-dir", work / "theirs/state")
    assert "=+" not in text and "ExecStartPre=/bin/mkdir" in text
    app.write(".env", "QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/a-database")
    assert "StateDirectory" not in unit(app) and "=+" not in unit(app)
    assert "StateDirectory=a-database" in unit(app, "--state-dir", "/var/lib/a-database")
    app.write(".env", "QUEEN_SUPERVISOR_STATE_DIRECTORY=/var/lib/queen-of-a-test")
    chown_tree(app.path, STRANGER)
    assert "StateDirectory=queen-of-a-test" in unit(app)


@pytest.mark.parametrize("folder", ["/var/lib", "/tmp", "/"])
def test_a_shared_folder_is_never_made_the_state_directory(app, folder):
    refused = app.queen("service", "systemd", "--state-dir", folder)
    assert refused.fails(1, "state.shared").out == ""


@pytest.mark.parametrize("folder", ["app", "a b%n $HOME ${X} 'q' \"d\" \\x ;c #h"])
def test_systemd_analyze(new_app, work, folder):
    analyze, app = needs.program("systemd-analyze"), new_app(folder)
    file = work / "queen-supervisor.service"
    for options in ((), ("--hardened",)):
        file.write_text(unit(app, "--user", WORKER, *options))
        verified = app.run(analyze, "verify", "--recursive-errors=no", file)
        assert (verified.code, verified.err) == (0, "")
    app.run(analyze, "security", "--offline=true", "--threshold=25", file).ok()
    file.write_text(file.read_text().replace("KillMode", "KilMode"))
    assert app.run(analyze, "verify", "--recursive-errors=no", file).code != 0
