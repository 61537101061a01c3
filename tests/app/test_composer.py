"""The vendor and bin folders are where Composer puts them. Composer itself is the oracle."""

import json
import os

import pytest

from queen_app.app import App
from support import laravel, needs

LAYOUTS = {
    "stock": ({}, {}, None),
    "an empty list": ([], {}, None),
    "vendor": ({"vendor-dir": "libraries/"}, {}, None),
    "both": ({"vendor-dir": "libraries", "bin-dir": "bin"}, {}, None),
    "a reference": ({"vendor-dir": "a b", "bin-dir": "{$vendor-dir}/tools"}, {}, None),
    "outside": ({"vendor-dir": "../vendors"}, {}, None),
    "home": ({"vendor-dir": "~/vendor", "bin-dir": "$TOOLS/bin"}, {"TOOLS": "/opt/tools"}, None),
    "variables": (
        {"vendor-dir": "libraries", "bin-dir": "bin"},
        {"COMPOSER_VENDOR_DIR": "v", "COMPOSER_BIN_DIR": "b"},
        None,
    ),
    "another file": ({"vendor-dir": "libraries"}, {"COMPOSER": "composer-prod.json"}, None),
    "global": (
        {"bin-dir": "bin"},
        {"COMPOSER_HOME": "~/c"},
        ("c", {"vendor-dir": "g", "bin-dir": "x"}),
    ),
    "global in the home": ({}, {}, (".composer", {"vendor-dir": "g"})),
    "global by XDG": ({}, {"XDG_CONFIG_HOME": "~/x"}, ("x/composer", {"bin-dir": "g"})),
}


@pytest.mark.parametrize(("config", "variables", "globally"), LAYOUTS.values(), ids=LAYOUTS)
def test_composer_agrees_on_its_folders(app, work, config, variables, globally):
    home = work / "home"
    env = {"HOME": str(home), **{k: v.replace("~", str(home)) for k, v in variables.items()}}
    app.write(variables.get("COMPOSER", "composer.json"), json.dumps({"config": config or {}}))
    if globally:
        app.write(home / globally[0] / "config.json", json.dumps({"config": globally[1]}))
    ours = App(str(app.path), env)
    for key, found in (("vendor-dir", ours.vendor), ("bin-dir", ours.bin)):
        ask = (needs.program("composer"), "config", key, "--absolute")
        assert found == os.path.realpath(
            app.run(*ask, env=env | laravel.COMPOSER_ENV).ok().out.strip()
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"config": ', "not JSON"),
        ("<<<<<<< HEAD", "merge conflict"),
        ('{"config": "x"}', "not a JSON object"),
        ('{"config": {"vendor-dir": 1}}', "not the name of a folder"),
        ('{"config": {"vendor-dir": "\\ud800"}}', "not the name of a folder"),
        ('{"config": {"vendor-dir": ""}}', "not the name of a folder"),
        ('{"config": {"vendor-dir": "a\\u0000"}}', "not the name of a folder"),
        ('{"config": {"vendor-dir": "{$vendor-dir}"}}', "refers to another"),
        ('{"config": {"bin-dir": "$UNSET/bin"}}', "'UNSET', which is not set"),
    ],
)
def test_a_composer_json_that_cannot_be_followed_is_named_and_changes_nothing(
    app, release, text, cause
):
    path = app.write("composer.json", text)
    app.install(*release.pinned).fails(78, "settings.composer_json", path, cause)
    assert not app.tree.exists()


def test_as_in_composer_the_last_of_two_keys_counts_and_an_empty_list_is_no_settings(app):
    app.write("composer.json", '\ufeff{"config": {"vendor-dir": "a",\r\n"vendor-dir": "b"}}')
    assert App(str(app.path), {}).vendor == f"{app.path}/b"
    app.write("composer.json", '{"config": []}')
    assert App(str(app.path), {"COMPOSER_VENDOR_DIR": ""}).vendor == f"{app.path}/vendor"
    assert App(str(app.path), {"COMPOSER": "a.json"}).composer.lock == f"{app.path}/a.lock"


def test_an_app_with_its_own_folders_is_locked_installed_and_started(new_app, publisher, work):
    app = new_app("site")
    app.run("rm", "-r", "vendor", "artisan").ok()
    laravel.checkout(app.path, "0.8.1")
    document = json.loads((app.path / "composer.json").read_text())
    document["config"] = document.get("config", {}) | {"vendor-dir": "libraries", "bin-dir": "bin"}
    app.write("composer.json", json.dumps(document))
    laravel.composer(app.path, "install", "--no-scripts")
    base = ("--base-url", publisher.path / "v{version}")
    for version in ("0.8.1", "0.7.0"):
        publisher.release(version)
    app.queen("lock", *base).ok()
    assert app.install(*base).ok().out.splitlines()[-1].startswith(f"{app.path}/libraries/")
    assert app.run("bin/queen-supervisor", "--version").ok().out == "queen-supervisor 0.8.1\n"

    laravel.composer(app.path, "reinstall", "queen-mq/php-client")
    app.run("bin/queen-supervisor-launcher", "--version").ok()
    laravel.set_engine(app.path, "0.7.0")
    laravel.composer(app.path, "install", "--no-scripts")
    app.queen("lock", "--check").fails(1, "settings.version_conflict", "libraries/", "queen lock")
    assert not (app.path / "vendor").exists()


@pytest.mark.parametrize("command", ["lock", "supervisor-install", "verify", "list", "mirror copy"])
def test_in_an_empty_folder_no_version_is_guessed(app, work, command):
    (work / "empty").mkdir()
    app.queen(*command.split(), cwd=work / "empty").fails(78, "settings.no_version")
    assert os.listdir(work / "empty") == []


def test_a_vendor_folder_that_only_this_user_knows_of_is_recorded(app, release, work):
    (app.path / "vendor").rename(app.path / "libs")
    app.write(work / "home/.composer/config.json", '{"config": {"vendor-dir": "libs"}}')
    app.write("composer.json", "{}")
    assert app.install(*release.pinned).ok().err == ""
    app.run("libs/bin/queen-supervisor", "--version", env={"HOME": None}).ok()
    app.launch(env={"HOME": None, "COMPOSER_VENDOR_DIR": app.path / "libs"}).ok()


@pytest.mark.parametrize(
    ("has_etc_xdg", "variables", "used"),
    [(False, {}, ".composer"), (True, {}, ".config"), (False, {"XDG_RUNTIME_DIR": "/"}, ".config")],
)
def test_the_global_settings_follow_xdg_only_where_the_host_does(
    app, monkeypatch, has_etc_xdg, variables, used
):
    for name, home in ((".composer", ".composer"), (".config", ".config/composer")):
        app.write(f"home/{home}/config.json", json.dumps({"config": {"vendor-dir": name}}))
    isdir = os.path.isdir
    monkeypatch.setattr(os.path, "isdir", lambda p: has_etc_xdg if p == "/etc/xdg" else isdir(p))
    found = App(str(app.path), {"HOME": f"{app.path}/home", **variables})
    assert found.vendor == f"{app.path}/{used}"
