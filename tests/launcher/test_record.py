"""The install decides where the engine is and whose it may be. The launcher only checks."""

import os
import shutil

import pytest

from queen_app.app import App
from queen_app.record import as_source, record_in
from queen_installer.vendoring import vendor
from support import needs
from support.app import chown_tree, flip_a_byte
from support.needs import STRANGER, WORKER
from support.samples import published_config

TREE, OWNER = "QUEEN_SUPERVISOR_INSTALL_PATH", "QUEEN_SUPERVISOR_TRUSTED_OWNER"
SETTINGS_FILES = (".env", ".env.production", "config/queen.php", "composer.json", "composer.lock")


def start(app, **how):
    return app.run(app.service_launcher, "--tag", **how)


def recorded(app):
    return record_in(app.service_launcher.read_bytes())


def test_files_that_the_workers_cannot_read_stop_no_start(app, release):
    needs.root()
    app.write(".env", f"{TREE}=engines\n")
    app.install(*release.pinned).ok()
    for name in SETTINGS_FILES:
        app.write(name, "").chmod(0o600)
    for env in ({}, {"APP_ENV": "production"}):
        assert start(app, user=WORKER, env=env).ok().out == "genuine\n"


@pytest.mark.parametrize("spoil", [os.mkfifo, lambda path: path.write_bytes(b"{\0")])
def test_nor_do_damaged_ones_for_either_kind_of_launcher(installed, spoil):
    (installed.path / "config").mkdir()
    for name in SETTINGS_FILES:
        spoil(installed.path / name)
    start(installed).ok()
    installed.launch().ok()


def by_option(app):
    return {"arguments": ["--install-path", "engines"]}


def by_option_through_a_link(app):
    app.path.with_name("current").symlink_to(app.path)
    (app.path / "opt").mkdir()
    return {"arguments": ["--install-path", app.path.with_name("current") / "opt/engines"]}


def by_variable(app):
    return {"env": {TREE: app.path / "engines"}}


def by_env_file(app):
    app.write(".env", f"{TREE}=engines\n")


def by_config_in_linked_storage(app):
    (app.path / "storage").rename(app.path.with_name("shared"))
    (app.path / "storage").symlink_to("../shared")
    app.write("config/queen.php", published_config().replace("'queen-supervisor-bin'", "'e'"))


def by_default(app):
    pass


@pytest.mark.parametrize(
    "choose",
    [
        by_option,
        by_option_through_a_link,
        by_variable,
        by_env_file,
        by_config_in_linked_storage,
        by_default,
    ],
)
def test_a_site_can_be_moved_however_its_tree_was_chosen(new_app, release, work, choose):
    app = new_app("site/release")
    how = choose(app) or {}
    assert (
        app.install(*release.pinned, *how.get("arguments", ()), env=how.get("env")).ok().err == ""
    )
    assert str(work) not in app.vendored.read_text()
    moved = (work / "site").rename(work / "moved") / "release"
    assert app.run("vendor/bin/queen-supervisor", "--tag", cwd=moved).ok().out == "genuine\n"


def test_a_vendor_folder_beside_the_app_moves_with_it(new_app, release, work):
    app = new_app("site/app")
    (app.path / "vendor").rename(work / "site/libs")
    app.write("composer.json", '{"config": {"vendor-dir": "../libs"}}')
    app.install(*release.pinned).ok()
    moved = (work / "site").rename(work / "moved")
    app.run(moved / "libs/bin/queen-supervisor", "--version", cwd=moved / "app").ok()


@pytest.mark.parametrize("name", ["a\"'\\n\n}{0}", "caf\xe9 \U0001f41d\u2028", "\udcff"])
def test_any_path_stays_text_in_the_launcher(app, release, work, name):
    scope = {}
    exec(source := as_source({TREE: name}), scope)
    assert scope["RECORDED"] == record_in(source.encode()) == {TREE: name}
    app.install(*release.pinned, "--install-path", work / name, "--json").ok()
    start(app).ok()
    assert vendor.is_current(str(app.vendored))


def test_a_changed_setting_counts_from_the_next_install_and_a_variable_at_once(
    installed, publisher, release, work
):
    other = publisher.release(tag="other", folder="other")
    installed.write(".env", f"{TREE}={work}/opt\n")
    installed.install(*other.pinned, "--no-launcher").ok()
    assert start(installed).out == "genuine\n"
    assert start(installed, env={TREE: work / "opt"}).out == "other\n"
    assert installed.install(*other.pinned, "--dry-run", "--json").ok().json["changed"]
    assert installed.install(*other.pinned, "--json").ok().json["changed"]
    assert not installed.install(*other.pinned, "--dry-run", "--json").ok().json["changed"]
    assert start(installed).out == "other\n"
    assert start(installed, env={TREE: installed.tree}).out == "genuine\n"
    installed.write(".env", "")
    installed.install(*release.pinned).ok()
    assert start(installed).out == "genuine\n"


def test_a_recorded_tree_is_the_only_one_and_is_the_one_verified(installed, release, work):
    installed.install(*release.signed, "--install-path", work / "opt").ok()
    assert installed.queen("verify", "--json").ok().json["binary"].startswith(f"{work}/opt/")
    would = vendor.start_of(str(installed.vendored), App(str(installed.path), {}), {})
    assert would.trees() == [f"{work}/opt"]
    named = installed.queen("list", "--install-path", installed.tree, "--json").ok().json
    assert named["installed"][0]["path"] == str(installed.folder())
    flip_a_byte(next(work.glob("opt/*/*/queen-supervisor")))
    start(installed).fails(70, "binary.mismatch")
    installed.queen("verify").fails(65, "binary.mismatch")
    shutil.rmtree(work / "opt")
    start(installed).fails(70, "unavailable.not_installed", work / "opt")


def test_vendor_keeps_the_tree_unless_one_is_named(app, release, work):
    app.install(*release.pinned, "--install-path", work / "opt").ok()
    assert not app.queen("vendor", "--json").ok().json["changed"]
    app.queen("vendor", "--python", needs.python("3.9")).ok()
    start(app).ok()
    app.queen("vendor", "--install-path", (work / "opt").rename(work / "srv")).ok()
    start(app).ok()


def test_a_launcher_that_was_left_alone_must_be_told_the_tree(app, release, work):
    left = app.install(*release.pinned, "--install-path", work / "opt", "--no-launcher").ok()
    assert f"start the launcher with {TREE}={work}/opt" in left.err
    app.write(".env", f"{TREE}={work}/opt\n")
    app.queen("vendor", "--output", work / "launcher").ok()
    app.run(work / "launcher", "--version").fails(70, "unavailable.not_installed")
    app.run(work / "launcher", "--version", env={TREE: work / "opt"}).ok()


def test_it_follows_the_client_and_the_lock_and_not_the_install(installed, release):
    installed.pin_client("0.7.0")
    start(installed).fails(70, "unavailable.not_installed", "0.7.0")
    installed.pin_client("0.6.0")
    installed.queen("lock", *release.pinned).ok()
    installed.pin_client("0.7.0")
    start(installed).fails(70, "settings.version_conflict", "queen lock")
    installed.drop_client()
    start(installed).ok()
    installed.lock.unlink()
    start(installed).fails(70, "settings.no_version")
    start(installed, env={"QUEEN_SUPERVISOR_VERSION": "v0.6.0"}).ok()
    start(installed, env={"QUEEN_SUPERVISOR_APP_DIR": "/no/app"}).fails(70, "settings.app_dir")


def test_a_trusted_owner_is_recorded_until_it_is_unset(app, release):
    needs.root()
    app.write(".env", f"{OWNER}={STRANGER}\n")
    app.install(*release.pinned).ok()
    app.write(".env", "")
    chown_tree(app.tree, STRANGER)
    start(app, user=WORKER).ok()
    app.queen("vendor").ok()
    start(app, user=WORKER).fails(70, "filesystem.owner")


def test_root_records_no_owner_that_another_user_named(app, release):
    needs.root()
    os.chown(app.write(".env", f"{OWNER}={WORKER}\n"), WORKER, -1)
    app.install(*release.pinned).fails(78, "settings.dotenv_unsafe", OWNER)
    app.queen("vendor").fails(78, "settings.dotenv_unsafe", OWNER)
    assert not app.vendored.exists()


def test_root_keeps_no_tree_that_another_user_could_have_recorded(app, work):
    needs.root()
    app.queen("vendor", "--install-path", work / "theirs").ok()
    for path in (app.vendored, app.service_launcher):
        path.chmod(0o777)
    app.queen("vendor").ok()
    assert TREE not in recorded(app)


def test_an_owner_is_recorded_by_name_for_the_host_that_has_it(app, release):
    assert "no user" in app.install(*release.pinned, env={OWNER: "no-such-user"}).ok().err
    start(app).fails(70, "settings.invalid", "as the install recorded it", "install again")
    start(app, env={OWNER: "0"}).ok()
    assert "install" not in start(app, env={OWNER: "nor-this"}).fails(70, "settings.invalid").err


def test_the_installing_uid_is_not_recorded(app, new_app, release):
    needs.commands_for_other_users()
    chown_tree(app.path, STRANGER)
    app.install(*release.pinned, user=STRANGER).ok()
    (roots := new_app("roots")).install(*release.pinned).ok()
    assert app.vendored.read_bytes() == roots.vendored.read_bytes()


@pytest.mark.parametrize("record", ['{\n    "A": 1\n}', "{\n    run()\n}", "dict()"])
def test_a_damaged_record_is_stale_and_is_written_anew(installed, release, record):
    text = installed.vendored.read_text()
    damaged = text.replace(as_source(recorded(installed)), f"RECORDED = {record}")
    installed.service_launcher.write_text(damaged)
    assert not vendor.is_current(str(installed.service_launcher))
    installed.queen("list").ok()
    installed.install(*release.pinned).ok()
    assert installed.service_launcher.read_text() == text
