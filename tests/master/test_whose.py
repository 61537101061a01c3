"""No command acts on another app's master, and a user who may not is told how."""

import re
import shlex

import pytest

from support import needs, sample_master
from support.app import SCRIPTS, as_user, chown_tree
from support.needs import STRANGER, WORKER
from support.sample_master import give_artisan

STATE = "QUEEN_SUPERVISOR_STATE_DIRECTORY"


@pytest.fixture
def sites(new_app, work):
    """Two apps that name one state directory."""
    first, second = new_app("first"), new_app("second")
    for site in (first, second):
        give_artisan(site)
        site.write(".env", f"{STATE}={work}/state\n")
    return first, second


@pytest.mark.parametrize("start", ["in the app", "from elsewhere", "through a link"])
def test_another_apps_master_is_neither_reported_nor_controlled(sites, run_master, work, start):
    first, second = sites
    (work / "current").symlink_to(first.path)
    master = {
        "in the app": lambda: run_master(first),
        "from elsewhere": lambda: run_master(first, "--artisan", first.path / "artisan", cwd="/"),
        "through a link": lambda: run_master(first, "--artisan", work / "current/artisan"),
    }[start]()
    first.queen("supervisor", "--check", "--wait").ok()
    (work / "current").unlink()
    (work / "current").symlink_to(second.path)
    for words in (["status"], ["--check", "--wait"], ["pause"], ["terminate", "--wait"]):
        second.queen("supervisor", *words).fails(1, "state.other_app", first.path, master.pid)
    first.queen("supervisor", "--check").ok()


def test_a_release_that_shares_the_storage_and_a_probe_outside_any_app_pass(
    sites, run_master, work
):
    first, second = sites
    run_master(first)
    first.queen("supervisor", "--check", "--wait").ok()
    second.queen("supervisor", "--check", "--state-dir", work / "state", cwd="/").ok()
    (second.path / "storage").rmdir()
    (second.path / "storage").symlink_to(first.path / "storage")
    second.queen("supervisor", "--check").ok()


def test_verify_does_not_vouch_for_another_apps_master(sites, run_master, publisher):
    first, second = sites
    release = publisher.release(binary=sample_master.engine("0.6.0"))
    second.install(*release.pinned).ok()
    run_master(first)
    first.queen("supervisor", "--check", "--wait").ok()
    second.queen("verify", "--running", "--manifest-sha256", release.pin).fails(
        1, "state.other_app"
    )


def test_releases_that_keep_their_own_storage_are_one_app(new_app, run_master, work):
    first, second = new_app("releases/1"), new_app("releases/2")
    give_artisan(first, state_directory=work / "state")
    run_master(first)
    check = ("supervisor", "--check", "--wait", "--state-dir", work / "state")
    second.queen(*check).fails(1, "state.other_app")  # With no link to either, they are two apps.
    (work / "current").symlink_to("releases/2")
    second.queen(*check).ok()


def test_a_master_whose_release_is_gone_can_still_be_ended(sites, run_master, work):
    first, second = sites
    run_master(first)
    first.queen("supervisor", "--check", "--wait").ok()
    (first.path / "artisan").unlink()
    second.queen("supervisor", "terminate", "--wait").ok()


def test_a_deploy_user_is_given_the_sudo_line(app, state, work):
    needs.commands_for_other_users()
    moved = app.state.rename(work / "the state")
    chown_tree(moved, WORKER)
    # Any user's folder can be named, so only the app's own user is named in a command.
    assert "sudo" not in app.queen("supervisor", user=STRANGER, env={STATE: moved}).err
    chown_tree(app.path, WORKER)
    denied = app.queen("supervisor", "pause", "--json", user=STRANGER, env={STATE: moved})
    hint = denied.fails(1, "state.denied").json["error"]["hint"]
    sudo, option, user, *command = shlex.split(re.search("`(.*)`", hint)[1])
    assert (sudo, option, user, command[0]) == ("sudo", "-u", f"#{WORKER}", str(SCRIPTS / "queen"))
    app.run(*command, wrap=as_user(WORKER)).ok()
    assert (moved / "control.json").exists()


@pytest.mark.parametrize("vendors_owner", [STRANGER, 0])
def test_a_users_env_file_cannot_keep_root_root_in_a_folder_of_their_app(app, vendors_owner):
    needs.root()
    app.write(".env", f"{STATE}={app.path}/made-by-sudo\n")
    chown_tree(app.path, STRANGER)
    chown_tree(app.path / "vendor", vendors_owner)
    (app.path / "made-by-sudo").mkdir(0o700)
    app.queen("supervisor", "pause").fails(1, "state.unsafe")
