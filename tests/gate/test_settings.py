"""What root does with settings from files that another user can change."""

import os

import pytest

from support import needs
from support.app import chown_tree
from support.needs import STRANGER, WORKER


@pytest.fixture(autouse=True)
def as_root():
    needs.commands_for_other_users()


def test_prune_follows_no_storage_that_another_user_has_named(installed, work):
    (work / "theirs/queen-supervisor-bin").mkdir(parents=True)
    os.chown(installed.write(".env", f"LARAVEL_STORAGE_PATH={work}/theirs\n"), STRANGER, -1)
    installed.queen("prune").fails(78, "settings.dotenv_unsafe", "LARAVEL_STORAGE_PATH")
    installed.queen("prune", "--install-path", installed.tree).ok()


def test_that_storage_stops_no_command_that_writes_nothing_there(app, release, work):
    os.chown(app.write(".env", f"LARAVEL_STORAGE_PATH={work}/theirs\n"), STRANGER, -1)
    app.install(*release.pinned).ok()
    app.queen("prune").ok()


def test_prune_follows_no_tree_that_another_users_launcher_records(app, release, work):
    app.install(*release.pinned, "--install-path", work / "tree").ok()
    app.queen("prune").ok()
    os.chown(app.service_launcher, STRANGER, -1)
    app.queen("prune").fails(78, "settings.dotenv_unsafe", app.service_launcher)


def test_a_launcher_that_records_nothing_does_not_stop_prune(installed):
    installed.service_launcher.write_text("#!/bin/sh\n")
    installed.queen("prune").ok()


def test_as_the_owner_it_still_checks_every_setting_first(installed):
    installed.write(".env", "APP_ENV=other\nQUEEN_SUPERVISOR_INSTALL_PATH=vendor/one\n")
    installed.write(".env.other", "QUEEN_SUPERVISOR_INSTALL_PATH=vendor/two\n")
    chown_tree(installed.path, WORKER)
    installed.queen("prune").fails(78, "settings.ambiguous")


def test_roots_token_stops_only_a_command_that_would_send_it(installed):
    lines = f"QUEEN_SUPERVISOR_INSTALL_PATH={installed.tree}\n"
    installed.write(".env", f"{lines}QUEEN_SUPERVISOR_RELEASE_BASE_URL=https://localhost/a\n")
    chown_tree(installed.path, WORKER)
    installed.queen("prune", env={"QUEEN_SUPERVISOR_MIRROR_TOKEN": "roots"}).ok()


def test_another_users_token_or_pin_stops_no_command_that_uses_neither(installed):
    lines = f"QUEEN_SUPERVISOR_MIRROR_TOKEN=theirs\nQUEEN_SUPERVISOR_MANIFEST_SHA256={'0' * 64}\n"
    os.chown(installed.write(".env", lines), STRANGER, -1)
    installed.queen("prune").ok()


def test_a_second_pin_in_the_owners_file_is_held_as_the_owner(app, release):
    app.write(".env", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={release.pin}\n")
    pin = f"'manifest_sha256' => '{release.pin}'"
    app.write("config/queen.php", f"<?php return ['supervisor_binary' => [{pin}]];")
    for folder in ("config", "vendor"):
        chown_tree(app.path / folder, WORKER)
    assert f"acting as {WORKER}" in app.install(*release.signed, "--verbose").ok().err


def test_root_alone_minds_a_symlink_that_the_workers_made(installed, work):
    (storage := installed.path / "storage").rename(work / "elsewhere")
    (work / "elsewhere/queen-supervisor-bin").mkdir()
    storage.symlink_to(work / "elsewhere")
    installed.queen("prune").ok()
    os.lchown(storage, STRANGER, -1)
    installed.queen("prune").fails(78, "settings.dotenv_unsafe", "pointed it somewhere else")
    for path in (installed.path / "vendor", work / "elsewhere"):
        chown_tree(path, WORKER)
    installed.queen("prune").ok()


def test_the_apps_own_token_is_used_as_the_owner(app, release):
    app.write(".env", "QUEEN_SUPERVISOR_MIRROR_TOKEN=theirs\n")
    chown_tree(app.path, WORKER)
    assert f"acting as {WORKER}" in app.install(*release.pinned, "--verbose").ok().err


def test_another_users_composer_file_moves_roots_writes_only_within_the_app(app, release, work):
    def install(key, folder):
        file = app.write("composer.json", f'{{"config": {{"{key}": "{folder}"}}}}')
        os.chown(file, STRANGER, -1)
        return app.install(*release.pinned)

    for key in ("vendor-dir", "bin-dir"):
        install(key, work / "outside").fails(78, "settings.dotenv_unsafe", "composer.json")
    install("bin-dir", "tools").ok()
    assert (app.path / "tools/queen-supervisor").exists() and not (work / "outside").exists()


def test_only_a_probe_with_a_cached_configuration_goes_without_an_unreadable_env_file(app, release):
    chown_tree(app.path, WORKER)
    app.write(".env", "").chmod(0o600)
    app.queen("supervisor", "status", user=WORKER).fails(73, "filesystem.unreadable", ".env")
    app.write("bootstrap/cache/config.php", "<?php return array ();")
    app.queen("supervisor", "status", user=WORKER).fails(1, "state.missing")
    app.install(*release.pinned, user=WORKER).fails(73, "filesystem.unreadable", ".env")

    app.write(".env", "QUEEN_SUPERVISOR_STATE_DIRECTORY=/named\n").chmod(0o644)
    app.queen("supervisor", "status", user=WORKER).fails(1, "state.missing", "/named")
