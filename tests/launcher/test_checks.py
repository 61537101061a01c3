"""Start from a good installation, spoil one thing, and see the launcher refuse."""

import json
import os
import shutil

import pytest

from support import needs
from support.app import chown_tree, edit_json, flip_a_byte, snapshot
from support.needs import STRANGER, WORKER
from support.publisher import COMMIT, FOREIGN, NATIVE, TRIPLES, sha256

LEVELS = [
    "",
    "0.6.0",
    f"0.6.0/{NATIVE}",
    f"0.6.0/{NATIVE}/receipt.json",
    f"0.6.0/{NATIVE}/queen-supervisor",
]


def test_one_changed_byte_is_refused_and_nothing_is_written(installed):
    flip_a_byte(installed.binary)
    before = snapshot(installed.path)
    assert installed.launch().fails(70, "binary.mismatch", installed.binary).out == ""
    assert snapshot(installed.path) == before


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda app: app.binary.unlink(), "binary.missing"),
        (lambda app: app.binary.chmod(0o644), "binary.mode"),
        (lambda app: app.binary.chmod(0o4755), "binary.mode"),
        (lambda app: app.binary.chmod(0o2755), "binary.mode"),
        (lambda app: os.truncate(app.binary, 256 * 2**20 + 1), "binary.too_large"),
        (lambda app: app.rewrite_binary_and_receipt(b"junk"), "binary.exec"),
        (lambda app: app.receipt.unlink(), "receipt.missing"),
        (lambda app: app.receipt.write_text("{"), "receipt.malformed"),
        (lambda app: edit_json(app.receipt, padding="x" * 65536), "receipt.malformed"),
        (lambda app: edit_json(app.receipt, schema_version=2), "receipt.malformed"),
        (lambda app: edit_json(app.receipt, version="0.5.0"), "receipt.mismatch"),
        (lambda app: edit_json(app.receipt, target=TRIPLES[FOREIGN]), "receipt.mismatch"),
        (lambda app: (app.binary.unlink(), os.mkfifo(app.binary)), "filesystem.not_real"),
        (lambda app: shutil.rmtree(app.folder()), "unavailable.not_installed"),
        (lambda app: shutil.rmtree(app.tree), "unavailable.not_installed"),
    ],
)
def test_damage(installed, spoil, code):
    spoil(installed)
    error = installed.launch().fails(70, code).err
    assert not any(words in error for words in ("TRUSTED_OWNER", "symbolic link"))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("bit", [0o020, 0o002])
def test_a_level_that_others_can_write(installed, level, bit):
    path = installed.tree / level
    path.chmod(path.stat().st_mode | bit | 0o1000)
    installed.launch().fails(70, "filesystem.writable", path).follow_hint(installed)
    installed.launch().ok()


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_that_is_a_link(installed, level, work):
    path = installed.tree / level
    path.symlink_to(path.rename(work / "moved"))
    installed.launch().fails(70, "filesystem.not_real", f"{path} is a symbolic link")


@pytest.mark.parametrize("level", LEVELS)
def test_a_level_that_another_user_owns(installed, level):
    needs.root()
    os.chown(installed.tree / level, STRANGER, -1)
    installed.launch().fails(70, "filesystem.owner", STRANGER, "QUEEN_SUPERVISOR_TRUSTED_OWNER")
    installed.launch(env={"QUEEN_SUPERVISOR_TRUSTED_OWNER": STRANGER}).ok()


def test_a_user_runs_their_own_tree_and_a_deploy_users_only_when_told(installed):
    needs.root()
    installed.queen("vendor", "--python", needs.python("3")).ok()
    chown_tree(installed.tree, STRANGER)
    command = (installed.vendored, "--version")
    installed.run(*command, user=STRANGER).ok()
    installed.run(*command, user=WORKER).fails(70, "filesystem.owner")
    installed.run(*command, user=WORKER, env={"QUEEN_SUPERVISOR_TRUSTED_OWNER": STRANGER}).ok()


@pytest.mark.parametrize("owner", ["no-such-user", str(2**32), "\u0661"])
def test_a_trusted_owner_that_is_nobody_at_all(installed, owner):
    env = {"QUEEN_SUPERVISOR_TRUSTED_OWNER": owner}
    installed.launch(env=env).fails(70, "settings.invalid", "no user")


def test_a_pin_in_the_environment_binds_a_launch_and_one_in_dotenv_only_an_install(
    installed, release
):
    name = "QUEEN_SUPERVISOR_MANIFEST_SHA256"
    installed.launch(env={name: release.pin.upper()}).ok()
    installed.launch(env={name: "0" * 64}).fails(70, "pin.mismatch", name, release.pin)
    installed.launch(env={name: "abc"}).fails(70, "settings.invalid", name)
    installed.write(".env", f"{name}={'0' * 64}\n")
    installed.launch().ok()
    installed.install(*release.signed).fails(65, "pin.mismatch", ".env")


def test_a_lock_stops_a_binary_and_receipt_rewritten_together(installed, release, publisher):
    installed.rewrite_binary_and_receipt(publisher.engine(tag="forged"))
    assert installed.launch("--tag").ok().out == "forged\n"
    installed.queen("lock", *release.pinned).ok()
    installed.launch("--tag").fails(70, "pin.binary_mismatch")


def test_a_lock_of_another_manifest_or_without_this_target(installed, release):
    installed.queen("lock", *release.pinned).ok()
    targets = json.loads(installed.lock.read_text())["targets"]
    edit_json(installed.lock, targets={FOREIGN: targets[FOREIGN]})
    installed.launch().fails(70, "unavailable.target", NATIVE)
    edit_json(installed.lock, targets=targets, manifest_sha256="0" * 64)
    installed.launch().fails(70, "pin.mismatch", installed.lock)


def test_an_install_for_another_target_gets_the_fix(app, release):
    app.install(*release.pinned, "--target", FOREIGN).ok()
    app.launch().fails(70, "unavailable.not_installed", f"--target {NATIVE}")


def test_a_tree_made_by_queens_installer_starts_and_ours_has_what_theirs_needs(app, release):
    app.folder().mkdir(parents=True)
    app.binary.write_bytes(release.binary)
    app.binary.chmod(0o755)
    theirs = {
        "schema_version": 1,
        "version": "0.6.0",
        "target": TRIPLES[NATIVE],
        "source_commit": COMMIT,
        "manifest_sha256": release.pin,
        "archive_filename": release.archive().name,
        "archive_sha256": sha256(release.archive().read_bytes()),
        "binary_sha256": sha256(release.binary),
    }
    app.receipt.write_text(json.dumps(theirs, indent=4))
    assert app.launch().ok().out == "queen-supervisor 0.6.0\n"
    assert "Queen's own" in app.queen("list", "--json").json["installed"][0]["not_proved"]
    app.queen("verify").fails(65, "manifest.missing")
    app.queen("verify", *release.signed).ok()

    assert app.install(*release.signed, "--json").ok().json["changed"]
    assert json.loads(app.receipt.read_text()).items() >= theirs.items()


def test_control_characters_in_a_file_never_reach_the_terminal(installed):
    edit_json(installed.receipt, target="\x1b[2J\nforged caf\xe9")
    error = installed.launch().fails(70, "receipt.mismatch").err
    assert "\x1b" not in error and "caf\xe9" in error and len(error.splitlines()) == 2


def test_a_tree_that_the_user_cannot_enter(installed):
    needs.root()
    installed.queen("vendor", "--python", needs.python("3")).ok()
    installed.tree.chmod(0o700)
    result = installed.run(installed.vendored, "--version", user=WORKER)
    result.fails(70, "filesystem.unreadable", "Permission denied")


def test_queens_installer_is_not_blamed_for_an_engine_of_ours(installed):
    refused = installed.launch(env={"QUEEN_SUPERVISOR_MANIFEST_SHA256": "0" * 64})
    assert "Queen's own" not in refused.fails(70, "pin.mismatch").err
