"""The env file and the storage folder are those that Laravel would use."""

import json

import pytest

from queen_app.app import App
from queen_app.settings import Settings
from support import laravel, needs
from support.publisher import Key
from support.samples import published_config
from support.state import StateFolder

PIN, WRONG = "QUEEN_SUPERVISOR_MANIFEST_SHA256", "0" * 64
ORACLE = """
require 'Illuminate/autoload.php';
$app = new Illuminate\\Foundation\\Application(getcwd());
(new Illuminate\\Foundation\\Bootstrap\\LoadEnvironmentVariables)->bootstrap($app);
echo json_encode([$app->environmentFilePath(), env('K') ?? '']);
"""


@pytest.mark.parametrize("name", [None, "", "production", "staging", "empty", "Production"])
def test_laravel_agrees_on_the_env_file(app, name):
    laravel.require()
    app.write(".env", "APP_ENV=production\nK=plain\n")
    app.write(".env.production", "K=production\n")
    app.write(".env.", "K=never\n")
    env = {} if name is None else {"APP_ENV": name}
    ours = App(str(app.path), env)
    theirs = json.loads(app.run(needs.program("php"), "-r", ORACLE, env=env).ok().out)
    assert [ours.env_file, ours.env("K")] == theirs


def test_a_pin_in_the_env_file_of_this_environment_is_held(app, release):
    app.write(".env", f"{PIN}={release.pin}\n")
    app.write(".env.production", f"{PIN}={WRONG}\n")
    result = app.install(*release.signed, env={"APP_ENV": "production"})
    result.fails(65, "pin.mismatch", ".env.production")
    app.install(*release.signed, env={"APP_ENV": "staging"}).ok()


def test_two_env_files_that_laravel_may_both_load_must_agree(app, release):
    app.write(".env", "APP_ENV=production\n")
    app.write(".env.production", f"{PIN}={release.pin}\n")
    app.install(*release.signed).fails(78, "settings.ambiguous", ".env.production", PIN)
    app.install(*release.pinned).ok()
    app.write(".env", f"APP_ENV=production\n{PIN}={release.pin}\nQUEEN_SUPERVISOR_TIMEOUT=9\n")
    app.install(*release.signed).ok()
    app.write(".env", "APP_ENV=local\n")
    app.install(*release.signed).ok()


def test_an_app_that_moves_its_env_file_needs_a_lock_or_a_pin(app, release):
    app.write("bootstrap/app.php", "<?php // $app->useEnvironmentPath('/etc');")
    app.install(*release.signed).ok()
    in_function = "<?php f(function ($app) { $app->useEnvironmentPath('x'); });"
    for text in ("<?php $app->loadEnvironmentFrom('x');", "<?php } useConfigPath", in_function):
        app.write("bootstrap/app.php", text)
        app.install(*release.signed).fails(78, "settings.ambiguous", "bootstrap/app.php")
    app.install(*release.pinned).ok()
    app.queen("lock", *release.signed).ok()
    app.install(*release.signed).ok()


def test_each_setting_in_the_env_file_is_used_or_refused_by_name(app, release, work):
    release.sign_with(Key(app.path / "release.pub"))
    app.write(".env", "QUEEN_SUPERVISOR_KEY=release.pub\n")
    result = app.install(*release.signed, "--app-dir", app.path, "--json", cwd="/").ok()
    assert result.json["trusted_by"] == "key"
    release.sign()
    app.write(".env", "QUEEN_SUPERVISOR_CERTIFICATE_IDENTITY=a@b.test\n")
    app.install(*release.signed).fails(65, "signature.signer", "a@b.test")
    for name in ("VERSION", "APP_DIR", "TIMEOUT"):
        app.write(".env", f"QUEEN_SUPERVISOR_{name}=0.6.0\n")
        app.install(*release.signed).fails(78, "settings.invalid", f"QUEEN_SUPERVISOR_{name} in ")


@pytest.mark.parametrize("line", [f"{PIN}: {WRONG}", f"\xa0{PIN}={WRONG}"])
def test_a_mistyped_pin_does_not_vanish(app, release, line):
    app.write(".env", f"A=1\n{line}\n")
    app.install(*release.signed).fails(78, "settings.dotenv", "line 2", PIN)


@pytest.mark.parametrize("option", ["--manifest-sha256", "--key", "--target", "--app-dir"])
@pytest.mark.parametrize("empty", ["", " "])
def test_an_empty_option_is_refused(app, release, option, empty):
    app.install(*release.signed, option, empty).fails(78, "settings.invalid", option, "empty")


@pytest.mark.parametrize("in_file", [False, True])
def test_laravels_storage_is_followed_everywhere(app, release, work, stack, in_file):
    (work / "data").mkdir()
    if in_file:
        app.write(".env", f"LARAVEL_STORAGE_PATH={work}/data\n")
    else:
        app.env["LARAVEL_STORAGE_PATH"] = work / "data"
    StateFolder(work / "data/queen-supervisor", stack).hold()
    app.queen("supervisor", "status", "--check").ok()
    app.install(
        *release.signed, "--install-path", work / "data/queen-supervisor-bin", "--no-launcher"
    ).ok()
    app.queen("vendor").ok()
    app.run(app.vendored, "--version").ok()
    app.queen("verify").ok()


def test_the_state_directory_keeps_the_links_that_the_engine_will_see(app, work):
    (app.path / "storage").rmdir()
    (app.path / "storage").symlink_to(work)
    settings = Settings({"app_dir": str(app.path)}, {})
    assert settings.state_dir() == f"{app.path}/storage/queen-supervisor"
    assert settings.state_dir("/srv/current") == "/srv/current/storage/queen-supervisor"


@pytest.mark.parametrize("line", [f"{PIN}={WRONG}", f"MINE={WRONG}", "LARAVEL_STORAGE_PATH=/data"])
def test_no_command_passes_over_the_other_env_file(app, release, line):
    app.queen("lock", *release.signed).ok()
    app.write("config/queen.php", published_config(manifest_sha256="env('MINE')"))
    app.write(".env", "APP_ENV=production\n")
    app.write(".env.production", line)
    app.install(*release.signed).fails(78, "settings.ambiguous")
    app.queen("mirror", "copy", *release.signed).fails(78, "settings.ambiguous")
    app.queen("lock", "--check").fails(1, "settings.ambiguous")


def test_queens_place_is_not_guessed_in_an_app_that_moves_its_storage(app, release, work):
    needs.root()
    app.write("bootstrap/app.php", "<?php $app->useStoragePath('/srv/data');")
    hand = (*release.pinned, "--owner", needs.WORKER)
    app.install(*hand).fails(78, "settings.ambiguous", "LARAVEL_STORAGE_PATH")
    app.install(*hand, env={"LARAVEL_STORAGE_PATH": work}).ok()


def test_a_pin_that_the_config_takes_from_the_other_env_file_counts_beside_its_own(app, release):
    app.write("config/queen.php", published_config(manifest_sha256="env('MINE')"))
    app.write(".env", f"APP_ENV=production\n{PIN}={release.pin}\n")
    app.write(".env.production", f"{PIN}={release.pin}\nMINE={WRONG}\n")
    app.install(*release.signed).fails(78, "settings.ambiguous", PIN)


def test_what_cannot_hide_a_setting_is_not_ambiguous(app, release):
    app.write("bootstrap/app.php", "<?php } // This is not even PHP.")
    app.write(".env", "APP_ENV=not readable\n")
    app.write(".env.example", f"{PIN}={WRONG}\n")
    app.install(*release.signed).ok()
    app.write(".env", "APP_ENV=production\nLARAVEL_STORAGE_PATH=storage\n")
    app.write(".env.production", "")
    app.install(*release.signed).ok()
