"""The action, the pre-commit hook, our workflow, and the recipes in docs/ci.md."""

import json
import re
import shutil
import sysconfig

import pytest
import yaml

from support import needs
from support.app import PIN_FILE, SCRIPTS, flip_a_byte
from support.needs import PROJECT
from support.source import commit_all, copy_of_the_source

PAGE = (PROJECT / "docs/ci.md").read_text()
BLOCKS = re.findall(r"^```(?:yaml|json)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
ACTION = (PROJECT / "action.yml").read_text()


def blocks(word):
    found = [block for block in BLOCKS if word in block]
    assert found
    return found


@pytest.fixture
def locked(app, release):
    app.env["QUEEN_SUPERVISOR_RELEASE_BASE_URL"] = release.path.parent / "v{version}"
    app.pin_client("0.6.0")
    app.queen("lock").ok()
    return app


@pytest.mark.parametrize(
    ("schema", "texts", "key"),
    [
        ("github-actions", [ACTION], "using"),
        (
            "github-workflows",
            [(PROJECT / ".github/workflows/test.yml").read_text(), *blocks("runs-on")],
            "runs-on",
        ),
        ("renovate", [*blocks("postUpgradeTasks"), *blocks("gitIgnoredAuthors")], "fileFilters"),
    ],
)
def test_it_is_valid_by_its_published_schema(app, schema, texts, key):
    files = [app.write(f"{number}.yml", text) for number, text in enumerate(texts)]
    misspelt = app.write("misspelt.yml", texts[0].replace(key, f"{key}x"))
    check = (SCRIPTS / "check-jsonschema", "--builtin-schema", schema, "--output-format", "json")
    report = app.run(*check, *files, misspelt).json
    assert report["parse_errors"] == []
    assert {error["filename"] for error in report["errors"]} == {str(misspelt)}


def test_the_action_checks_and_updates_the_lock_of_a_folder_of_any_name(locked, publisher, work):
    """Its first step, which installs from a registry, is stood in for by this environment."""
    (work / "queen").symlink_to(SCRIPTS.parent)
    step = yaml.safe_load(ACTION)["runs"]["steps"][1]
    folder = work / "-my $(app)"
    folder.symlink_to(locked.path)

    def action(update):
        env = {"RUNNER_TEMP": work, "APP_DIR": folder.name, "UPDATE": update}
        assert set(step["env"]) < set(env)
        return locked.run("bash", "-eo", "pipefail", "-c", step["run"], env=env, cwd=work)

    action("false").ok()
    locked.queen("lock", "--target", "linux-amd64", "--target", "linux-arm64").ok()
    publisher.release("0.7.0").archive("darwin-arm64").unlink()  # The mirror has only Linux.
    locked.pin_client("0.7.0")
    assert (action("false").code, action("yes").code) == (1, 2)
    action("true").ok()
    assert json.loads(locked.lock.read_text())["version"] == "0.7.0"
    program = locked.path / "bin/queen"
    assert not program.exists()
    locked.queen("init").ok()
    flip_a_byte(program)
    action("false").fails(1, "bin_queen.mismatch")
    action("true").ok()


def test_the_action_verifies_both_files_before_composer_can_change_them(locked, work):
    """This Composer does what a pull request's composer.json could make it do."""
    (work / "queen").symlink_to(SCRIPTS.parent)
    locked.queen("init").ok()
    locked.run("cp", "-r", "bin", "vendor", work).ok()
    locked.write("../path/composer", f"#!/bin/sh\ncp -r {work}/bin {work}/vendor .").chmod(0o755)
    client = {"name": "queen-mq/php-client", "version": "9.0.0"}
    locked.write("composer.lock", json.dumps({"packages": [client]}))
    env = {"RUNNER_TEMP": work, "APP_DIR": ".", "UPDATE": "false"}
    env["PATH"] = f"{work}/path:{needs.SEARCH_PATH}"

    def action():
        locked.drop_client()
        script = yaml.safe_load(ACTION)["runs"]["steps"][1]["run"]
        return locked.run("bash", "-eo", "pipefail", "-c", script, env=env)

    action().ok()
    shutil.copy(locked.pin_client("0.7.0"), work / PIN_FILE)
    action().fails(1, "settings.version_conflict")
    flip_a_byte(locked.path / "bin/queen")
    action().fails(1, "bin_queen.mismatch")


def test_the_bots_workflow_pushes_each_change_once_as_the_author_that_renovate_ignores(
    locked, work
):
    git = needs.program("git")
    step = yaml.safe_load(blocks("git push")[0])["jobs"]["update"]["steps"][-1]
    commit_all(locked, locked.path)
    locked.run(git, "clone", "--bare", ".", work / "origin").ok()
    locked.run(git, "clone", work / "origin", work / "checkout").ok()
    (work / "checkout" / locked.lock.name).write_text("another lock")
    for _ in range(2):
        locked.run("bash", "-e", "-c", step["run"], cwd=work / "checkout").ok()
    (work / "checkout" / locked.lock.name).unlink()
    (work / "checkout/.git/info").mkdir(exist_ok=True)
    (work / "checkout/.git/info/exclude").write_text("bin\n")
    locked.queen("init", cwd=work / "checkout").ok()
    locked.run("bash", "-e", "-c", step["run"], cwd=work / "checkout").ok()
    pushed = locked.run(git, "-C", work / "origin", "show", "--format=", "--name-only").out
    (rule,) = json.loads(blocks("postUpgradeTasks")[0])["packageRules"]
    assert pushed.split() == sorted(rule["postUpgradeTasks"]["fileFilters"])
    authors = locked.run(git, "-C", work / "origin", "log", "--format=%ae").out.split()
    assert authors[:-1] == json.loads(blocks("gitIgnoredAuthors")[0])["gitIgnoredAuthors"] * 2


def test_the_hook_stops_a_commit_that_leaves_the_lock_behind_or_changes_bin_queen(
    locked, publisher, work, stack
):
    stack.callback(locked.run, "chmod", "-R", "u+w", work)  # virtualenv's cache is read-only.
    source = copy_of_the_source(work)
    shutil.copy(PROJECT / ".pre-commit-hooks.yaml", source)
    config = re.sub(r"https://\S+", str(source), blocks("id: queen-lock")[0])
    locked.write(".pre-commit-config.yaml", config.replace("COMMIT", commit_all(locked, source)))
    locked.write(".gitignore", "vendor\n")
    commit_all(locked, locked.path)
    # pre-commit builds and installs the hook, which borrows our packages in place of a registry's.
    locked.env |= {
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards.
        "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
        "PYTHONPATH": sysconfig.get_path("purelib"),
        "PYTHONWARNINGS": None,
    }
    locked.run(SCRIPTS / "pre-commit", "install").ok()

    publisher.release("0.7.0")
    locked.pin_client("0.7.0")
    locked.write("composer.json", "{}")
    with pytest.raises(AssertionError, match=r"(?s)current\.*Failed.*0\.7\.0"):
        commit_all(locked, locked.path)
    locked.queen("init").ok()
    commit_all(locked, locked.path)
    flip_a_byte(program := locked.path / "bin/queen")
    with pytest.raises(AssertionError, match=r"bin_queen\.mismatch"):
        commit_all(locked, locked.path)
    program.unlink()
    program.symlink_to("../artisan")
    with pytest.raises(AssertionError, match="is a symlink"):
        commit_all(locked, locked.path)
