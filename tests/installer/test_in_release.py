"""The engine lives in the release, and belongs to the release's owner."""

import os
import shutil
import sys

import pytest

from support import needs
from support.app import SCRIPTS, chown_tree, snapshot
from support.needs import STRANGER, WORKER
from support.publisher import Key
from support.samples import published_config
from support.strace import tracing


def owners(folder):
    return {path.lstat().st_uid for path in (folder, *folder.rglob("*"))}


@pytest.fixture
def deployed(app):
    """An app that a deploy user owns."""
    needs.commands_for_other_users()
    chown_tree(app.path, STRANGER)
    return app


def test_loosening_storage_does_not_reach_the_engine(installed):
    installed.run("chmod", "-R", "775", "storage").ok()
    installed.run(installed.vendored, "--version").ok()


@pytest.mark.parametrize("mode", ["775", "2775", "a+rwX"])
def test_a_loosened_tree_gets_one_command_that_mends_all_of_it(new_app, release, mode):
    app = new_app("ci:job@2 what?it's")
    app.install(*release.signed).ok()
    app.run("chmod", "-R", mode, "vendor").ok()
    app.install(*release.signed).fails(73, "filesystem.writable").follow_hint(app)
    app.launch().ok()
    app.install(*release.signed).ok()


def test_a_tree_of_another_users_is_made_anew_and_never_given_away(installed, release):
    needs.root()
    chown_tree(installed.tree, STRANGER)
    assert "chown" not in installed.launch().fails(70, "filesystem.owner", "remove it").err
    shutil.rmtree(installed.tree)
    installed.install(*release.pinned).ok()
    installed.launch().ok()


def test_no_hint_changes_a_folder_that_holds_other_things(app, release, work):
    (work / "opt/theirs").mkdir(parents=True)
    install = (*release.pinned, "--install-path", work / "opt")
    for mode in (0o775, 0o1777):
        (work / "opt").chmod(mode)
        refused = app.install(*install).fails(73, "filesystem.writable", "of its own")
        assert "chmod" not in refused.err
    needs.root()
    os.chown(work / "opt", STRANGER, -1)
    (work / "opt").chmod(0o755)
    assert "chown" not in app.install(*install).fails(73, "filesystem.owner", "another path").err


def test_a_mount_that_ignores_modes_is_named_with_the_setting(app, release, work):
    needs.namespaces()
    mount = f"{needs.program('bindfs')} --chmod-ignore --perms=a+w storage storage"
    script = f'{mount}; trap "umount storage" EXIT; "$@"; "$@"'
    install = (
        SCRIPTS / "queen",
        "supervisor-install",
        *release.pinned,
        "--install-path",
        app.queens_tree,
    )
    result = app.run("unshare", "--mount", "sh", "-c", script, "sh", *install)
    result.fails(73, "filesystem.no_modes", "QUEEN_SUPERVISOR_INSTALL_PATH")
    assert result.err.count("no_modes") == 2 and "chmod" not in result.err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("flock:error=ENOLCK", "lock a file"), ("fsync:error=EINVAL:when=1", "sync a folder")],
)
def test_a_file_system_that_cannot_lock_or_sync_is_named(app, release, work, fault, cause):
    needs.program("strace")
    wrap = tracing(work / "trace", fault, calls=fault.partition(":")[0])
    app.install(*release.pinned, wrap=wrap).fails(73, "filesystem.unsupported", cause)


def test_queens_place_serves_only_when_the_release_has_no_such_version(app, publisher):
    old, new = publisher.release(tag="old", folder="old"), publisher.release(tag="new")
    assert (
        app.install(*old.signed, "--install-path", app.queens_tree, "--no-launcher").ok().err == ""
    )
    app.install(*publisher.release("0.7.0").signed, "--supervisor-version", "0.7.0").ok()
    assert app.launch("--tag").out == "old\n"
    app.install(*new.signed).ok()
    assert app.launch("--tag").out == "new\n"
    assert len(app.queen("list", "--json").ok().json["installed"]) == 3
    app.receipt.unlink()
    app.launch().fails(70, "receipt.missing")


def test_with_only_a_lock_the_vendor_folder_is_made(app, release):
    app.queen("lock", *release.signed).ok()
    shutil.rmtree(app.path / "vendor")
    if os.geteuid() == 0:
        chown_tree(app.path, STRANGER)
    app.install(*release.signed).ok()
    assert owners(app.path) == {app.path.stat().st_uid}
    app.run(app.vendored, "--version").ok()


def test_root_installs_as_the_releases_owner_who_can_then_delete_it(deployed, release, publisher):
    publisher.path.chmod(0o700)
    deployed.install(*release.signed).fails(
        69, "unavailable.access", f"Root did this as {STRANGER}"
    )
    publisher.path.chmod(0o755)
    deployed.install(*release.signed).ok()
    deployed.queen("lock", *release.signed).ok()
    deployed.install(*release.signed).ok()
    assert owners(deployed.path) == {STRANGER}
    assert not deployed.install(*release.signed, "--json").ok().json["changed"]
    deployed.run("rm", "-r", "vendor", user=STRANGER).ok()


def test_the_launcher_accepts_that_owner_and_root_does_only_through_their_file(deployed, release):
    deployed.install(*release.pinned).ok()
    deployed.launch(user=WORKER).ok()
    deployed.run(deployed.vendored, "--version").ok()
    deployed.launch().fails(70, "filesystem.owner", "QUEEN_SUPERVISOR_TRUSTED_OWNER")
    deployed.run(sys.executable, "-c", "from queen_launcher.main import main; main()").fails(
        70, "filesystem.owner"
    )
    roots_own = shutil.copy(deployed.vendored, deployed.path.with_name("launcher"))
    deployed.run(roots_own, "--version").fails(70, "filesystem.owner")


def test_root_follows_the_apps_settings_only_with_the_owners_rights(
    deployed, release, publisher, work
):
    deployed.write("config/queen.php", published_config(release_base_url=repr(str(release.path))))
    publisher.path.chmod(0o700)
    deployed.install().fails(69, "unavailable.access")
    publisher.path.chmod(0o755)
    assert "acting as" in deployed.install("--verbose").ok().err
    assert owners(deployed.path / "vendor") == {STRANGER}
    refused = deployed.install("--install-path", work / "opt")
    refused.fails(78, "settings.dotenv_unsafe", "config/queen.php")
    deployed.install("--owner", WORKER).fails(73, "filesystem.denied", f"did this as {WORKER}")
    (work / "etc").mkdir()
    deployed.write(".env", f"QUEEN_SUPERVISOR_INSTALL_PATH={work}/etc/x\n")
    deployed.install().fails(73, "filesystem.denied")
    assert os.listdir(work / "etc") == []


def test_while_root_acts_as_the_owner_the_engine_cannot_take_root_back(deployed, publisher):
    script = b"#!/bin/sh -p\ngrep Uid /proc/$$/status | tr '\\t' ' '\n"
    deployed.write(
        ".env", f"QUEEN_SUPERVISOR_RELEASE_BASE_URL={publisher.release(binary=script).path}\n"
    )
    deployed.install().fails(65, "binary.version", f"Uid:{f' {STRANGER}' * 4}")


def test_an_env_value_that_the_config_asks_for_is_as_foreign_as_any(app, release):
    needs.root()
    app.write("config/queen.php", published_config(manifest_sha256="env('PIN')"))
    os.chown(app.write(".env", f"PIN={release.pin}\n"), STRANGER, -1)
    app.install(*release.signed).fails(78, "settings.dotenv_unsafe", ".env")
    app.install(*release.signed, env={"QUEEN_SUPERVISOR_MANIFEST_SHA256": release.pin}).ok()


def test_root_reads_no_file_of_its_own_that_another_users_env_file_names(installed, work):
    needs.root()
    Key(work / "key.pub").path.chmod(0o600)
    os.chown(installed.write(".env", f"QUEEN_SUPERVISOR_KEY={work}/key.pub\n"), STRANGER, -1)
    installed.queen("list").fails(78, "settings.dotenv_unsafe", "QUEEN_SUPERVISOR_KEY")
    chown_tree(installed.path, STRANGER)
    installed.queen("list").fails(78, "settings.invalid", "Permission denied")


def test_owner_installs_in_queens_place_and_leaves_the_launcher_alone(app, release):
    needs.root()
    before = snapshot(app.path / "vendor")
    app.install(*release.pinned, "--owner", WORKER).ok()
    assert owners(app.queens_tree) == {WORKER} and snapshot(app.path / "vendor") == before


def test_an_apps_owner_cannot_have_root_act_as_a_third_user(deployed, release, work):
    chown_tree((deployed.path / "vendor").rename(work / "theirs"), WORKER)
    os.chown(
        deployed.write("composer.json", '{"config": {"vendor-dir": "../theirs"}}'), STRANGER, -1
    )
    for dotenv in ("", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={release.pin}"):
        deployed.write(".env", dotenv)
        deployed.install(*release.signed).fails(73, "filesystem.denied", f"as {STRANGER}")
    assert os.listdir(work / "theirs") == ["queen-mq"]


def test_root_tries_a_launcher_itself_only_if_nobody_else_can_change_its_python(app, release, work):
    needs.root()
    python = app.write(
        work / "python", f'#!/bin/sh\nid -u > {work}/ran/uid\nexec {needs.python("3")} "$@"\n'
    )
    python.chmod(0o755)
    (work / "ran").mkdir(0o777)
    (work / "ran").chmod(0o777)
    os.chown(app.path, STRANGER, -1)
    app.queen("vendor", "--python", python).ok()
    assert (work / "ran/uid").read_text() == "0\n"
    (work / "ran/uid").unlink()
    python = python.rename(app.path / "python")
    app.queen("vendor", "--python", python).ok()
    assert (work / "ran/uid").read_text() == "65534\n"
    app.install(*release.pinned).ok()
    assert app.vendored.read_text().startswith(f"#!{python} ")


def test_storage_in_another_users_env_file_does_not_steer_root(
    deployed, new_app, publisher, release
):
    victim = new_app("victim")
    victim.pin_client("0.7.0")
    victim.install(*publisher.release("0.7.0").pinned, "--install-path", victim.queens_tree).ok()
    deployed.write(".env", f"LARAVEL_STORAGE_PATH={victim.path}/storage\n")
    before = snapshot(victim.path)
    deployed.install(*release.pinned, "--owner", STRANGER).fails(73, "filesystem.owner")
    deployed.queen("prune", "--yes").fails(73, "filesystem.owner")
    assert snapshot(victim.path) == before


def test_roots_token_passes_the_gate(deployed, server):
    deployed.write(".env", f"QUEEN_SUPERVISOR_RELEASE_BASE_URL={server.url}\n")
    deployed.install(env={"QUEEN_SUPERVISOR_MIRROR_TOKEN": "roots"}).ok()
    assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer roots"}
