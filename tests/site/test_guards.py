"""Each guard of `queen service --install`, on real files and users, with no service manager."""

import os
import sys

import pytest

from queen_app.app import App
from queen_installer.gate.as_root import make_folder_for
from queen_installer.gate.decide import Gate
from queen_installer.gate.hints import as_user
from queen_installer.site import config_cache, state_dir
from queen_installer.site.checks.launchers import install_command
from queen_installer.site.model import as_workers
from queen_installer.site.setup import SiteOptions, resolve
from queen_installer.system.reporter import SILENT
from queen_installer.system.users import User
from support import needs
from support.needs import STRANGER, WORKER

OWNER = User.of(WORKER)
KEY, STATE = "QUEEN_SUPERVISOR_STATE_DIRECTORY", "/var/lib/queen-of-a-test"
LINE = f"{KEY}={STATE}\n"
CACHE = "bootstrap/cache/config.php"


@pytest.fixture(autouse=True)
def as_root(monkeypatch):
    needs.root()
    monkeypatch.delenv("SUDO_UID", raising=False)
    for name, value in os.environ.items():  # The gate drops most of them.
        monkeypatch.setenv(name, value)


def model(app):
    return App(str(app.path), {})


def setup_of(path, **given):
    gate = Gate({"app_dir": str(path), **given})
    return resolve(gate, SiteOptions(user=str(WORKER)))


def ask_site(path, question):
    """Return the answer of the workers' user."""
    return as_workers(setup_of(path), lambda site: {"it": question(site)}, dict, SILENT)["it"]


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
        make_folder_for(OWNER, str(work / name), 0o700)
    assert rights(work / "new") == rights(work / "empty") == (WORKER, WORKER, 0o700)
    assert (rights(work / "full"), rights(work / "theirs")) == (
        (0, 0, 0o755),
        (STRANGER, STRANGER, 0o755),
    )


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
def test_which_folders_root_may_give_away(app, path, is_roots_choice, may):
    setup = setup_of(app.path, state_dir=path if is_roots_choice else None)
    assert state_dir.root_may_make(path, setup) == may


def test_an_odd_path_stays_one_value(app):
    app.write(".env", state_dir.env_line(odd := '/var/a "b" \\ ${HOME} #'))
    assert model(app).env(KEY) == odd


def test_a_cached_configuration_outranks_the_env_file_and_is_never_run(app):
    app.write(".env", LINE)
    for path, found in (
        ("/a b/it's \\\\", "/a b/it's \\"),
        ("rel", f"{app.path}/rel"),
        (None, STATE),
    ):
        cache(app, path)
        assert ask_site(app.path, lambda site: site.state_dir) == found
    file = cache(app, "/cached")
    file.write_bytes(file.read_bytes().replace(b"\n", b" \r\n"))
    assert ask_site(app.path, lambda site: site.state_dir) == "/cached"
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
    assert ask_site(work / "current", lambda site: state_dir.rebuild_caches(site, STATE)) == (
        f"cache the configuration of {work}/releases/closed again, as your deploy does, and run "
        f"`sudo -u '#{WORKER}' php {work}/releases/stale/artisan config:cache`"
    )


def test_each_site_has_one_name_for_all_its_releases(new_app, work):
    def name(path, storage=None):
        app = new_app(path)
        if storage:
            (app.path / "storage").rmdir()
            (app.path / "storage").symlink_to(storage)
        return state_dir.own_name(setup_of(app.path))

    paths = ("a/shop/releases/1", "a/shop/releases/2", "b/shop/releases/1")
    first, second, other = (name(path, "../../shared/storage") for path in paths)
    assert first == second != other and first.startswith("queen-supervisor-shop-")
    (work / "blog").symlink_to("blog-deploy/1")
    assert name("blog-deploy/1") == name("blog-deploy/2")


def test_a_hint_has_sudo_unless_it_is_for_the_user_who_types_it(app):
    def hints(user=None, **env):
        script = f"from {as_user.__module__} import *\n"
        script += f"for uid in 0, {WORKER}: print(as_user(uid, ['a']))"
        return app.run(sys.executable, "-c", script, user=user, env=env).ok().out.splitlines()

    needs.commands_for_other_users()
    theirs = f"sudo -u '#{WORKER}' a"
    assert hints() == ["a", theirs]
    assert hints(SUDO_UID=WORKER) == ["sudo a", theirs]  # This may be a shell of `sudo -i`.
    assert hints(STRANGER, SUDO_UID=WORKER) == hints(WORKER) == ["sudo a", "a"]


def test_an_older_release_is_given_a_command_that_can_work_there(app, monkeypatch):
    assert "supervisor-install" in install_command(model(app))
    monkeypatch.setitem(sys.modules, "sigstore", None)  # As in bin/queen.
    assert " vendor " in install_command(model(app))
    app.lock.touch()
    assert "supervisor-install" in install_command(model(app))
