"""Each guard of `queen service --install`, on real files and users, with no service manager."""

import os
import resource
import sys

import pytest
from queen_installer.site.service.env_file import EnvAddition

from queen_app.app import App
from queen_installer.gate.hints import as_user
from queen_installer.site import config_cache, probe, state_dir
from queen_installer.site.checks.launchers import install_command
from queen_installer.site.model import SiteOptions, resolve
from queen_installer.system.paths import link_owners
from queen_installer.system.users import User, acting_as
from queen_manifests.errors import QueenError
from support import needs
from support.app import chown_tree
from support.needs import STRANGER, WORKER

OWNER, OTHER = map(User.of, (WORKER, STRANGER))
KEY, STATE = "QUEEN_SUPERVISOR_STATE_DIRECTORY", "/var/lib/queen-of-a-test"
LINE = f"{KEY}={STATE}\n"
CACHE = "bootstrap/cache/config.php"


@pytest.fixture(autouse=True)
def as_root(monkeypatch):
    needs.root()
    monkeypatch.delenv("SUDO_UID", raising=False)


def model(app):
    return App(str(app.path), {})


def site_of(path):
    return resolve(probe.as_found(str(path), {}), SiteOptions(user=str(WORKER)))


def give(path, uid, mode=None):
    os.lchown(path, uid, uid)
    if mode:
        path.chmod(mode)
    return path


def cache(app, path):
    """As Laravel writes it, beside another package that has a key of the same name."""
    code = "echo '<?php return ' . var_export(json_decode($argv[1], true), true) . ';';"
    other = '{"supervisor": {"state_directory": "/other"}}'
    queen = f', "queen": {{"supervisor": {{"state_directory": "{path}"}}}}' if path else ""
    text = app.run(needs.program("php"), "-r", code, f'{{"a": {other}{queen}, "z": {other}}}').ok()
    return app.write(CACHE, text.out)


def test_only_an_empty_folder_of_our_own_is_made_or_finished(work):
    def rights(path):
        return path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777

    for name in ("empty", "full", "full/job", "theirs"):
        (work / name).mkdir()
    give(work / "theirs", STRANGER)
    for name in ("new", "empty", "full", "theirs"):
        state_dir.make(str(work / name), OWNER)
    assert rights(work / "new") == rights(work / "empty") == (WORKER, WORKER, 0o700)
    assert (rights(work / "full"), rights(work / "theirs")) == (
        (0, 0, 0o755),
        (STRANGER, STRANGER, 0o755),
    )
    with acting_as(OWNER):  # Who may not be in their own account's group.
        state_dir.make(str(work / "new/own"), OWNER._replace(gid=STRANGER))
    assert rights(work / "new/own") == (WORKER, WORKER, 0o700)


@pytest.mark.parametrize(
    ("path", "is_roots_choice", "may"),
    [
        (STATE, False, True),
        ("/var/lib/a-database", False, False),
        ("/var/lib/a-database", True, True),
        ("/var/lib/queen-a/../b", False, False),
        ("/etc/cron.d", True, False),
        ("/root", True, False),
        ("/tmp/absent/state", True, False),
        ("/proc/self/absent", True, True),
    ],
)
def test_which_folders_root_may_give_away(path, is_roots_choice, may):
    assert state_dir.root_may_make(path, OWNER, is_roots_choice=is_roots_choice) == may


def test_who_made_the_links_on_a_path(work):
    (work / "real").mkdir()
    (work / "inner").symlink_to("real")
    (work / "outer").symlink_to(work / "real/../inner")
    (work / "loop").symlink_to("loop")
    give(work / "inner", WORKER)
    assert link_owners(f"{work}/outer/absent") == {0, WORKER}
    assert (link_owners(f"{work}/real"), link_owners(f"{work}/loop")) == (set(), {0})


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
def test_the_line_is_added_by_the_releases_owner(app, before, after):
    if before is not None:
        app.write(".env", before)
    chown_tree(app.path, WORKER)
    EnvAddition(model(app), STATE).write()
    assert (app.path / ".env").read_bytes() == after.encode()
    assert (app.path / ".env").stat().st_uid == WORKER


def test_an_ordinary_user_adds_the_line_as_themselves(app):
    file = give(app.write("shared.env", ""), STRANGER, 0o666)
    (app.path / ".env").symlink_to(file)
    give(app.path / ".env", STRANGER)
    script = (
        f"from {EnvAddition.__module__} import *\nEnvAddition(App('.', {{}}), '{STATE}').write()"
    )
    needs.commands_for_other_users()
    app.run(sys.executable, "-c", script, user=WORKER).ok()
    assert file.read_text() == LINE


def test_an_odd_path_stays_one_value(app):
    EnvAddition(model(app), odd := '/var/a "b" \\ ${HOME} #').write()
    assert model(app).env(KEY) == odd


def test_a_line_that_cannot_be_added_safely_is_left_to_the_user(app):
    def refused(reason, path=STATE):
        return pytest.raises(QueenError, match=reason, check=lambda error: path in error.hint)

    file = app.write(".env", "A=1\n")
    with refused("would not read", "/var/lib/a "):
        EnvAddition(model(app), "/var/lib/a ")
    addition = EnvAddition(model(app), STATE)
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with refused("disk is full"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limit[1]))
        try:
            addition.write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    roots = file.rename(app.path / "roots")
    file.touch()
    with refused("replaced meanwhile"):
        addition.write()
    file.unlink()
    file.symlink_to(roots)
    give(file, WORKER)
    with refused("could redirect it"):
        EnvAddition(model(app), STATE)
    give(file, 0)
    app.path.chmod(0o777)
    with refused("could redirect it"):
        EnvAddition(model(app), STATE)
    give(app.path / "vendor", WORKER)
    with refused("may not write it"):
        EnvAddition(model(app), STATE)
    assert roots.read_text() == "A=1\n"


def test_the_new_line_is_synced(app, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd).st_size) or fsync(fd))
    EnvAddition(model(app), STATE).write()
    assert synced == [len(LINE)]


def test_a_cached_configuration_outranks_the_env_file_and_is_never_run(app):
    app.write(".env", LINE)
    for path, found in (
        ("/a b/it's \\\\", "/a b/it's \\"),
        ("rel", f"{app.path}/rel"),
        (None, STATE),
    ):
        cache(app, path)
        assert site_of(app.path).state_dir == found
    file = cache(app, "/cached")
    file.write_bytes(file.read_bytes().replace(b"\n", b" \r\n"))
    assert site_of(app.path).state_dir == "/cached"
    assert app.queen("supervisor", "--state-dir", "/given").fails(1, "state.missing", "/given")
    file.write_text(file.read_text() + " " * config_cache.LIMIT)
    app.queen("supervisor").fails(78, "settings.config", file, "16 MiB")


def test_only_a_cache_that_names_another_directory_is_to_be_rebuilt(new_app, work):
    (work / "shared.env").touch()
    (work / "current").symlink_to("releases/live")
    caches = {"live": STATE, "closed": "/old", "stale": "/old", "no-queen": None, "own-env": "/old"}
    for name, path in caches.items():
        file = cache(new_app(f"releases/{name}"), path)
        if name != "closed":
            give(file.parent, WORKER)
        if name != "own-env":
            (work / f"releases/{name}/.env").symlink_to(work / "shared.env")
    assert state_dir.rebuild_caches(site_of(work / "current"), STATE) == (
        f"cache the configuration of {work}/releases/closed again, as your deploy does, and run "
        f"`sudo -u '#{WORKER}' php {work}/releases/stale/artisan config:cache`"
    )


def test_each_site_has_one_name_for_all_its_releases(new_app, work):
    def name(path, storage=None):
        app = new_app(path)
        if storage:
            (app.path / "storage").rmdir()
            (app.path / "storage").symlink_to(storage)
        return state_dir.own_name(site_of(app.path))

    paths = ("a/shop/releases/1", "a/shop/releases/2", "b/shop/releases/1")
    first, second, other = (name(path, "../../shared/storage") for path in paths)
    assert first == second != other and first.startswith("queen-supervisor-shop-")
    (work / "blog").symlink_to("blog-deploy/1")
    assert name("blog-deploy/1") == name("blog-deploy/2")


def test_a_hint_has_sudo_unless_it_is_for_the_user_who_types_it(monkeypatch):
    assert as_user(0, ["php"]) == "php"
    monkeypatch.setenv("SUDO_UID", str(WORKER))
    assert as_user(0, ["php"]) == "sudo php"
    assert as_user(WORKER, ["php"]).startswith("sudo -u")  # This may be a shell of `sudo -i`.
    with acting_as(OTHER):
        assert as_user(WORKER, ["php"]) == "php"
        assert as_user(STRANGER, ["php"]) == f"sudo -u '#{STRANGER}' php"


def test_an_older_release_is_given_a_command_that_can_work_there(app, monkeypatch):
    assert "supervisor-install" in install_command(model(app))
    monkeypatch.setitem(sys.modules, "sigstore", None)  # As in bin/queen.
    assert " vendor " in install_command(model(app))
    app.lock.touch()
    assert "supervisor-install" in install_command(model(app))
