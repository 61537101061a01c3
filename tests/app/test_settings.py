"""Which version, which tree, and where each setting may come from."""

import json
import os

import pytest

from queen_app.agreement import require_agreement_with_composer
from queen_app.beliefs import Beliefs
from queen_app.settings import PIN, STATE_DIR, Settings
from queen_app.version import resolve
from queen_installer.gate import as_root
from queen_installer.supply.config import CA_BUNDLE, MIRROR_TOKEN
from queen_installer.supply.validate import validated
from queen_manifests.errors import QueenError
from support import needs
from support.needs import STRANGER
from support.samples import LOCK, published_config

INSTALL_PATH = "QUEEN_SUPERVISOR_INSTALL_PATH"


def settings(app, options=None, **environ):
    return Settings({"app_dir": str(app.path), **(options or {})}, environ, as_root.beliefs())


def composer_lock(app, client, section="packages"):
    packages = [{"name": "laravel/framework", "version": "v12.0.0"}]
    packages.append({"name": "queen-mq/php-client", "version": client})
    return app.write("composer.lock", json.dumps({section: packages}, indent=4))


def refusal(call, *arguments):
    with pytest.raises(QueenError) as caught:
        call(*arguments)
    return caught.value


def test_the_first_source_of_a_version_wins(app):
    app.drop_client()
    assert refusal(resolve, settings(app)).code == "settings.no_version"
    app.write("composer.lock", '{"packages": [], "packages-dev": null}')
    assert refusal(resolve, settings(app)).code == "settings.no_version"
    composer_lock(app, "v2.1.0", "packages-dev")
    assert resolve(settings(app)).version == "0.7.0"
    pin_file = app.pin_client("0.8.1")
    assert (resolve(settings(app)).version, resolve(settings(app)).origin) == (
        "0.8.1",
        str(pin_file),
    )
    env = {"QUEEN_SUPERVISOR_VERSION": "0.9.0"}
    assert resolve(settings(app, **env)).version == "0.9.0"
    assert resolve(settings(app, {"supervisor_version": "0.10.0"}, **env)).version == "0.10.0"
    assert (
        resolve(settings(app, {"supervisor_version": " "}, QUEEN_SUPERVISOR_VERSION="")).version
        == "0.8.1"
    )


@pytest.mark.parametrize(
    ("client", "engine"),
    {
        "1.7.0": "0.4.0",
        "1.8.0": "0.5.0",
        "1.9.0": "0.6.0",
        "1.10.0": "0.6.0",
        "2.0.0": "0.6.0",
        "2.2.0": "0.7.0",
        "2.3.0": "0.8.0",
        "2.4.2": "0.8.0",
        "2.4.3": "0.8.1",
        "2.6.0": "0.8.1",
        "2.7.0": "0.9.0",
        "2.9.0": "0.9.0",
        "v2.10.0": "0.10.0",
    }.items(),
)
def test_the_clients_engine(app, client, engine):
    app.drop_client()
    composer_lock(app, client)
    assert resolve(settings(app)).version == engine


@pytest.mark.parametrize("client", ["1.6.0", "1.7.1", "2.10.1", "3.0.0", "dev-main", "2.4.3-beta1"])
def test_an_unknown_client_is_not_guessed_at(app, client):
    app.drop_client()
    composer_lock(app, client)
    assert refusal(resolve, settings(app)).code == "settings.unknown_client"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"\n\n{text}\n\n".encode(),
    ],
)
def test_files_read_the_same_however_they_were_saved(app, release, save):
    def resave(path):
        path.write_bytes(save(path.read_text()))

    app.drop_client()
    resave(composer_lock(app, "2.7.0"))
    assert resolve(settings(app)).version == "0.9.0"
    (app.path / "composer.lock").unlink()
    resave(app.pin_client("0.6.0"))
    resave(app.write(".env", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={release.pin.upper()}\nA=1\n"))
    app.queen("lock", *release.signed).ok()
    app.lock.write_text(app.lock.read_text().replace(release.pin, release.pin.upper()))
    resave(app.lock)
    assert list(resolve(settings(app)).digests.values()) == [release.pin, release.pin]


def test_a_lock_that_disagrees_names_both_sides(app, release):
    app.queen("lock", *release.pinned).ok()
    error = refusal(resolve, settings(app, {"supervisor_version": "0.7.0"}))
    assert error.code == "settings.version_conflict"
    assert "0.6.0" in error.message and "--supervisor-version wants 0.7.0" in error.message
    assert resolve(settings(app, {"supervisor_version": "0.6.0"})).origin == "--supervisor-version"
    pin_file = app.pin_client("0.8.1")
    assert f"{pin_file} wants 0.8.1" in refusal(resolve, settings(app)).message


@pytest.mark.parametrize(
    "name", ["queen-supervisor.lock", ".env", "composer.lock", "composer.json", "config/queen.php"]
)
@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to("gone")])
def test_a_file_that_cannot_be_read_is_not_absent(app, name, make):
    app.drop_client()
    app.write("config/other.php", "")
    version = {} if name == "composer.lock" else {"supervisor_version": "0.6.0"}
    make(app.path / name)
    looking = settings(app, version)
    assert refusal(lambda: (resolve(looking), looking.trees())).code == "filesystem.unreadable"


def test_option_then_environment_then_dotenv(app):
    assert settings(app).install_path() == str(app.tree)
    app.write(".env", f"{INSTALL_PATH}=dotenv\n")
    assert settings(app, **{INSTALL_PATH: ""}).install_path() == f"{app.path}/dotenv"
    assert settings(app, **{INSTALL_PATH: "env"}).install_path() == f"{app.path}/env"
    both = settings(app, {"install_path": "option/"}, **{INSTALL_PATH: "env"})
    assert both.install_path() == f"{os.getcwd()}/option"


@pytest.mark.parametrize("path", ["/", "//", "/.", "/opt/../queen", ".."])
def test_install_paths_that_are_refused(app, path):
    assert refusal(settings(app, {"install_path": path}).install_path).code == "settings.invalid"


def test_queens_tree_is_in_the_real_storage(app, work):
    (work / "link").symlink_to(work / "shared")
    found = settings(app, LARAVEL_STORAGE_PATH=f"{work}/link").trees()[1]
    assert found == f"{work}/shared/queen-supervisor-bin"


@pytest.mark.parametrize(
    "content",
    [f"{INSTALL_PATH}=/x\n".encode("utf-16"), b"#" * 2**20 + f"\n\n{INSTALL_PATH}=/x".encode()],
    ids=["utf-16", "too large"],
)
def test_a_dotenv_that_could_hide_a_setting_is_refused(app, content):
    app.write(".env", content)
    assert refusal(settings(app).install_path).code == "settings.dotenv"


def link_into_open_folder(dotenv):
    shared = dotenv.parent.with_name("shared")
    shared.mkdir()
    shared.chmod(0o777)
    dotenv.symlink_to(dotenv.rename(shared / ".env"))


def link_from_their_folder(dotenv):
    dotenv.symlink_to(dotenv.rename(dotenv.parent.with_name("roots.env")))
    os.chown(dotenv.parent, STRANGER, -1)


@pytest.mark.parametrize(
    "expose",
    [
        lambda dotenv: os.chown(dotenv, STRANGER, -1),
        lambda dotenv: dotenv.chmod(0o664),
        lambda dotenv: dotenv.parent.parent.chmod(0o777),
        lambda dotenv: (dotenv.parent.chmod(0o1777), os.chown(dotenv.parent, STRANGER, -1)),
        link_into_open_folder,
        link_from_their_folder,
    ],
)
def test_root_takes_nothing_from_a_dotenv_that_another_user_can_change(installed, release, expose):
    needs.root()
    dotenv = installed.write(".env", f"{INSTALL_PATH}={installed.tree}\n")
    installed.install(*release.pinned).ok()
    expose(dotenv)
    installed.queen("vendor").fails(78, "settings.dotenv_unsafe", INSTALL_PATH)
    installed.install(*release.pinned).fails(78, "settings.dotenv_unsafe", INSTALL_PATH)
    installed.install(*release.pinned, env={INSTALL_PATH: installed.tree}).ok()
    installed.queen("list").fails(78, "settings.dotenv_unsafe", INSTALL_PATH)


def test_a_variable_that_laravel_reads_as_null_is_unset(app):
    assert settings(app, **{INSTALL_PATH: "null"}).install_path() == str(app.tree)
    assert settings(app, LARAVEL_STORAGE_PATH="(NULL)").trees()[1] == str(app.queens_tree)


def test_a_version_that_is_given_against_the_lock_is_told_how_to_change_it(app):
    app.lock.write_text(json.dumps(LOCK))
    given = settings(app, {"supervisor_version": "0.8.1"})
    assert "update the client, if any, and run `queen lock`" in refusal(resolve, given).hint


def test_with_no_vendor_folder_composers_lock_must_agree(app):
    def check(options=None):
        require_agreement_with_composer(found := settings(app, options), resolve(found))

    app.drop_client()
    check(given := {"supervisor_version": "0.6.0"})
    composer_lock(app, "v2.1.0")
    assert refusal(check, given).hint == "Remove that setting."
    app.lock.write_text(json.dumps(LOCK))
    assert "run `queen lock`" in refusal(check).hint


def test_each_source_is_reported_once(app):
    found = []
    options = {"app_dir": str(app.path), "state_dir": "a"}
    given = Settings(options, {}, on_found=lambda _, given: found.append(given.origin))
    assert given.get(STATE_DIR).value == given.get(STATE_DIR).value == "a"
    assert found == ["--app-dir", "--state-dir"]


def test_root_minds_another_users_env_file_only_for_what_it_takes_from_it(app):
    needs.root()
    os.chown(app.write(".env", "A=1\n"), STRANGER, -1)
    app.write("config/queen.php", published_config(manifest_sha256=f"env('PIN', '{'a' * 64}')"))
    assert [pin.value for pin in settings(app).pins()] == ["a" * 64]
    settings(app).believed_queens_tree()
    app.write(".env", "LARAVEL_STORAGE_PATH=/theirs\n")
    assert refusal(settings(app).believed_queens_tree).code == "settings.dotenv_unsafe"
    settings(app, LARAVEL_STORAGE_PATH="/roots").believed_queens_tree()


def test_each_file_that_gives_a_value_is_vetted_and_no_other(app):
    vetted = []

    def pins(**environ):
        vetted.clear()
        options = {"app_dir": str(app.path)}
        Settings(
            options, environ, Beliefs(lambda file, name: vetted.append((file.path, name)))
        ).pins()
        return vetted

    name, dotenv = "QUEEN_SUPERVISOR_MANIFEST_SHA256", app.write(".env", f"PIN={'a' * 64}\n")
    assert pins() == []
    config = app.write("config/queen.php", published_config(manifest_sha256="env('PIN')"))
    assert pins() == [(str(config), name), (str(dotenv), name)]
    assert pins(PIN="b" * 64) == [(str(config), name)]
    assert pins(**{name: "b" * 64}) == []


def test_a_command_first_checks_the_apps_folder_and_both_of_its_pins(app, work):
    absent = settings(app, {"app_dir": str(work / "absent")})
    assert refusal(validated, absent, ()).code == "settings.app_dir"
    app.write(".env", f"{PIN.variable}={'1' * 64}\n")
    app.write(
        "config/queen.php", "<?php return ['supervisor_binary' => ['manifest_sha256' => 'x']];"
    )
    assert refusal(validated, settings(app), (PIN,)).code == "settings.invalid"


def test_a_command_that_may_download_first_checks_the_mirrors_token(app):
    app.write(".env", f"{MIRROR_TOKEN.variable}=theirs\n")
    vetted = []
    beliefs = Beliefs(vet=lambda _, variable: vetted.append(variable))
    validated(Settings({"app_dir": str(app.path)}, {}, beliefs), (CA_BUNDLE,))
    assert MIRROR_TOKEN.variable in vetted


def test_a_cached_configuration_can_be_moved_and_an_absent_env_file_is_not_lacking(app):
    moved = app.write("moved.php", "")
    environ, beliefs = {"APP_CONFIG_CACHE": "moved.php"}, Beliefs(needs_env_file=False)
    found = Settings({"app_dir": str(app.path)}, environ, beliefs).app
    assert found.config_cache == str(moved) and not found.lacks_env_file
