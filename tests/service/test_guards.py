"""Each guard of `queen service --install`, on real files and users, with no service manager."""

import os
import re
import resource
import shlex
import sys
from types import SimpleNamespace

import pytest

from queen_app.app import App
from queen_app.settings import Settings
from queen_installer.service import installed, preflight, replacing, setup, site_state
from queen_installer.service.plan import Choices, make_plan
from queen_installer.service.site_state import CONFIG_CACHE, EnvAddition
from queen_installer.system.users import User, acting_as
from queen_manifests.errors import QueenError
from support import needs
from support.app import finish
from support.needs import STRANGER, WORKER

ROOT, OWNER, OTHER = map(User.of, (0, WORKER, STRANGER))
KEY, STATE = "QUEEN_SUPERVISOR_STATE_DIRECTORY", "/var/lib/shop"
LINE = f"{KEY}={STATE}\n"


@pytest.fixture(autouse=True)
def etc(work, monkeypatch):
    """The folder in which this test's definitions are installed."""
    needs.root()
    (etc := work / "etc").mkdir()
    (etc / "supervisord.conf").write_text("[include]\nfiles=*.ini\n")
    monkeypatch.setattr(installed, "SYSTEMD_FOLDERS", (str(etc),))
    monkeypatch.setattr(installed, "SUPERVISORD_FILES", (str(etc / "supervisord.conf"),))
    monkeypatch.delenv("SUDO_UID", raising=False)
    return etc


def model(app):
    return App(str(app.path), {})


def give(path, uid, mode=None):
    os.chown(path, uid, uid)
    if mode:
        path.chmod(mode)
    return path


def plan_for(app, manager="systemd", environ=None, **choices):
    settings = Settings({"app_dir": str(app.path)}, environ or {}, any_dotenv=True)
    return make_plan(settings, Choices(manager, **{"user": str(WORKER), **choices}))


def unit(app, *lines):
    start = f"ExecStart={app.service_launcher}"
    return "\n".join(["[Service]", f"User={WORKER}", f"WorkingDirectory={app.path}", start, *lines])


def program(app, **keys):
    keys = {"command": app.service_launcher, "directory": app.path, "user": WORKER} | keys
    return "[program:mine]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())


def test_only_an_empty_folder_of_our_own_is_made_or_finished(work):
    def rights(path):
        return path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777

    for name in ("empty", "full", "full/job", "theirs"):
        (work / name).mkdir()
    give(work / "theirs", STRANGER)
    (work / "link").symlink_to("empty")
    names = ("empty", "full", "theirs", "link")
    assert [name for name in names if site_state.is_unfinished(work / name, OWNER)] == ["empty"]
    assert not site_state.is_unfinished(work / "empty", ROOT)
    for name in ("new", "empty", "full", "theirs"):
        site_state.make(str(work / name), OWNER)
    assert rights(work / "new") == rights(work / "empty") == (WORKER, WORKER, 0o700)
    assert (rights(work / "full"), rights(work / "theirs")) == (
        (0, 0, 0o755),
        (STRANGER, STRANGER, 0o755),
    )
    with acting_as(OWNER):  # Who may not be in their own account's group.
        site_state.make(str(work / "new/own"), OWNER._replace(gid=STRANGER))
    assert rights(work / "new/own") == (WORKER, WORKER, 0o700)


def test_root_makes_a_folder_only_where_nobody_else_could_redirect_it(app, work, stack):
    theirs = app.start("cat", user=WORKER, stdin=-1)
    stack.callback(finish, theirs)
    assert site_state.only_root_writes("/usr/absent/too")
    for folder in (str(work), f"/proc/{theirs.pid}", "/proc/self/absent"):
        assert not site_state.only_root_writes(folder)
    env_file = app.write(".env", LINE)
    assert site_state.is_chosen_by_root(plan_for(app), STATE)
    assert not site_state.is_chosen_by_root(plan_for(app), "/var/lib/other")
    give(env_file, WORKER)
    assert not site_state.is_chosen_by_root(plan_for(app), STATE)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, LINE),
        ("", LINE),
        ("A=1", f"A=1\n{LINE}"),
        ("A=1\n", f"A=1\n{LINE}"),
        ("A=1\r\nB=2", f"A=1\r\nB=2\r\n{LINE[:-1]}\r\n"),
    ],
)
def test_the_line_is_added_by_the_files_owner_or_else_the_releases(app, before, after):
    give(app.path / "vendor", WORKER)
    if before is None:
        give(app.path, WORKER)
    else:
        give(app.write(".env", before), STRANGER)
    EnvAddition(model(app), STATE, OTHER).write()
    assert (app.path / ".env").read_bytes() == after.encode()
    assert (app.path / ".env").stat().st_uid == (WORKER if before is None else STRANGER)


def test_an_ordinary_user_adds_the_line_as_themselves(app):
    file = give(app.write(".env", ""), STRANGER, 0o666)
    script = (
        "from queen_installer.service.site_state import *\n"
        f"EnvAddition(App('.', {{}}), '{STATE}', User.of(0)).write()"
    )
    needs.commands_for_other_users()
    app.run(sys.executable, "-c", script, user=WORKER).ok()
    assert file.read_text() == LINE


def test_an_odd_path_stays_one_value(app):
    EnvAddition(model(app), odd := '/var/a "b" \\ ${HOME} #', ROOT).write()
    assert model(app).env(KEY) == odd


def test_a_line_that_cannot_be_added_safely_is_left_to_the_user(app):
    def refused(reason, path=STATE):
        return pytest.raises(QueenError, match=reason, check=lambda error: path in error.hint)

    file = app.write(".env", "A=1\n")
    with refused("would not read", "/var/lib/a "):
        EnvAddition(model(app), "/var/lib/a ", OWNER)
    addition = EnvAddition(model(app), STATE, OWNER)
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with refused("disk is full"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limit[1]))
        try:
            addition.write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    give(file, WORKER, 0o444)
    with refused("replaced meanwhile"):
        addition.write()
    with refused("may not write it"):
        EnvAddition(model(app), STATE, OWNER)
    give(file, WORKER, 0o644)
    give(app.path, STRANGER)
    EnvAddition(model(app), STATE, OWNER)
    with refused("could redirect it"):
        EnvAddition(model(app), STATE, ROOT)
    assert file.read_text() == "A=1\n"
    file.unlink()
    EnvAddition(model(app), STATE, ROOT).write()
    assert file.read_text() == LINE


def test_only_a_cache_that_names_another_directory_is_to_be_rebuilt(new_app, work):
    (work / "shared.env").touch()
    (work / "current").symlink_to("releases/live")
    caches = {
        "live": f"'state_directory' => '{STATE}'",
        "stale": "'state_directory' => '/old'",
        "without-queen": "'app' => []",
        "own-env": "'state_directory' => '/old'",
    }
    for name, text in caches.items():
        new_app(f"releases/{name}").write(CONFIG_CACHE, text)
        if name != "own-env":
            (work / f"releases/{name}/.env").symlink_to(work / "shared.env")
    commands = site_state.cache_commands(App(f"{work}/current", {}), STATE, "php", OWNER)
    assert commands == [f"php {work}/releases/stale/artisan config:cache"]


@pytest.mark.parametrize(
    ("path", "uid", "mode", "builder"),
    [
        ("vendor", STRANGER, None, STRANGER),
        ("bootstrap/cache", STRANGER, None, STRANGER),
        ("bootstrap/cache", 0, 0o775, WORKER),
        (CONFIG_CACHE, STRANGER, None, WORKER),
    ],
)
def test_root_is_not_told_to_run_php_that_others_can_write(app, path, uid, mode, builder):
    app.write(CONFIG_CACHE, "'state_directory' => '/old'")
    give(app.path / path, uid, mode)
    (command,) = site_state.cache_commands(model(app), STATE, "php", OWNER)
    assert shlex.split(command)[:4] == ["sudo", "-u", f"#{builder}", "php"]


def test_a_hint_has_sudo_unless_it_is_for_the_user_who_types_it(monkeypatch):
    monkeypatch.setenv("SUDO_UID", str(WORKER))
    assert site_state.as_user(WORKER, ["php"]) == "php"
    assert site_state.as_user(0, ["php"]) == "sudo -u root php"
    with acting_as(OTHER):
        assert site_state.as_user(STRANGER, ["php"]) == "php"


def test_an_older_release_is_given_a_command_that_can_work_there(app, monkeypatch):
    assert "supervisor-install" in preflight.install_command(model(app))
    monkeypatch.setitem(sys.modules, "sigstore", None)  # As in bin/queen.
    assert " vendor " in preflight.install_command(model(app))
    app.lock.touch()
    assert "supervisor-install" in preflight.install_command(model(app))


def test_only_another_apps_service_shares_a_state_directory(app, new_app, etc, monkeypatch):
    copied, own = new_app("copied"), new_app("own")
    for each in (app, copied):
        each.write(".env", LINE)
    for each in (app, copied, own):
        (etc / f"{each.path.name}.service").write_text(unit(each))
    (etc / "nowhere.service").write_text("[Service]\nExecStart=/usr/bin/queen-supervisor")
    monkeypatch.chdir(app.path)
    assert [found.name for found in site_state.sharers(STATE, model(app))] == ["copied"]


def test_a_folder_that_will_be_made_need_not_be_there_yet(app, work):
    def refusal(will_be_made):
        return preflight.state_refusal(
            f"{work}/state", model(app), OWNER, will_be_made=will_be_made
        )

    assert refusal(False) and not refusal(True)
    (work / "state").mkdir()
    assert refusal(True)


@pytest.mark.parametrize(
    ("lines", "drop_in", "lost"),
    [
        (["Environment=APP_ENV=staging HOME=/srv"], "Environment=TOKEN=1\nNice=5", None),
        ([], f"User={WORKER}", None),
        ([], f"User={STRANGER}", "sets User"),
        ([f"User={STRANGER}"], "Nice=5", None),
        ([], "WorkingDirectory={app}", "sets WorkingDirectory"),
        (["Environment=TOKEN=1"], "", "has TOKEN, .*systemctl edit mine"),
        (["EnvironmentFile=/absent"], "", "has EnvironmentFile="),
        (["ExecStartPre=/bin/true"], "", "has ExecStartPre="),
        (["# From `queen service systemd`", "ExecStartPre=/bin/true"], "", None),
    ],
)
def test_a_unit_is_replaced_only_if_nothing_of_it_is_lost(app, etc, lines, drop_in, lost):
    (etc / "mine.service").write_text(unit(app, *lines))
    (etc / "mine.service.d").mkdir()
    (etc / "mine.service.d/a.conf").write_text(f"[Service]\n{drop_in.format(app=app.path)}")
    plan = plan_for(app)
    replacing.require_own_file(plan.existing)
    if lost:
        with pytest.raises(QueenError) as refused:
            replacing.require_nothing_lost(plan.existing, plan)
        assert re.search(lost, f"{refused.value.message} {refused.value.hint}")
    else:
        replacing.require_nothing_lost(plan.existing, plan)


def test_a_program_is_replaced_only_if_nothing_of_it_is_lost(app, etc):
    def replace(text):
        (etc / "mine.ini").write_text(text)
        plan = plan_for(app, "supervisord")
        replacing.require_own_file(plan.existing)
        replacing.require_nothing_lost(plan.existing, plan)

    replace(program(app, command=f"/usr/bin/python3 -IS {app.service_launcher}"))
    with pytest.raises(QueenError, match="has TOKEN", check=lambda error: ".env" in error.hint):
        replace(program(app, environment="TOKEN=1"))
    with pytest.raises(QueenError, match="has the command nice"):
        replace(program(app, command=f"nice {app.service_launcher}"))
    with pytest.raises(QueenError, match="defines other things"):
        replace(program(app) + "[program:other]\ncommand=true\n")
    with pytest.raises(QueenError, match="is in the group all"):
        replace(program(app) + "[group:all]\nprograms=mine\n")


@pytest.mark.parametrize(
    ("keys", "is_as_planned"),
    [
        ({}, True),
        ({"stopwaitsecs": 9000, "environment": "APP_ENV=staging,PANEL=1"}, True),
        ({"stopwaitsecs": 3599}, False),
        ({"stopwaitsecs": "long"}, False),
        ({"environment": "APP_ENV=production"}, False),
        ({"user": STRANGER}, False),
    ],
)
def test_a_pasted_program_must_say_what_was_asked_for(app, etc, keys, is_as_planned):
    def matches(php=None):
        return replacing.is_as_planned(
            plan_for(app, "supervisord", {"APP_ENV": "staging"}, php=php)
        )

    needs.program("php")
    assert not matches()
    keys = {"stopwaitsecs": 3600, "environment": "APP_ENV=staging"} | keys
    for option, php in (("", None), (" --php sh", None), (" --php php9", "php9")):
        (etc / "mine.ini").write_text(
            program(app, command=f"{app.service_launcher}{option}", **keys)
        )
        assert matches(php) == is_as_planned


def test_the_new_line_is_synced(app, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd).st_size) or fsync(fd))
    EnvAddition(model(app), STATE, ROOT).write()
    assert synced == [len(LINE)]


def test_a_rollback_that_the_service_would_not_follow_or_survive_is_pointed_out(new_app, work):
    def told(**choices):
        setup.point_out_rollbacks(
            SimpleNamespace(tell=(said := []).append), plan_for(live, **choices)
        )
        return [line.split()[1] for line in said]

    live = new_app("releases/2")
    new_app("releases/1")
    assert told() == ["`current`"]
    (work / "current").symlink_to("releases/2")
    assert told() == ["rollback"] and told(launcher="/opt/queen-supervisor") == []
