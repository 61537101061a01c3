"""Ownership, mounts, and installing for another user."""

import fcntl
import os
import shutil

import pytest

from queen_host.ownership import SUPERUSER, require_private_ancestors
from queen_manifests.errors import WrongOwner
from support import needs
from support.app import (
    SCRIPTS,
    chown_tree,
    eventually,
    finish,
    flip_a_byte,
    in_mounts,
    read_only,
    snapshot,
)
from support.needs import STRANGER, WORKER
from support.publisher import NATIVE
from support.servers import stall

QUEEN, LAUNCHER = SCRIPTS / "queen", SCRIPTS / "queen-supervisor"


@pytest.fixture
def in_storage(app, release):
    """Installed by root in Queen's place, where --owner installs."""
    app.use_tree(app.queens_tree)
    app.install(*release.pinned).ok()
    return app


def owners(folder):
    return {path.lstat().st_uid for path in (folder, *folder.rglob("*"))}


@pytest.mark.parametrize(
    "level", ["", ".install.lock", "0.6.0", f"0.6.0/{NATIVE}", f"0.6.0/{NATIVE}/queen-supervisor"]
)
def test_an_unsafe_level_is_named_and_never_repaired(installed, release, level, work):
    path = installed.tree / level
    path.chmod(0o777)
    before = snapshot(installed.tree.parent)
    installed.install(*release.pinned, "--force").fails(73, "filesystem.writable", path)
    assert snapshot(installed.tree.parent) == before
    path.chmod(0o755)
    path.symlink_to(path.rename(work / "moved"))
    installed.install(*release.pinned, "--force").fails(73, "filesystem.not_real", path)


def test_the_parent_must_be_a_real_folder(app, release, work):
    app.install(*release.pinned, "--install-path", work / "a/b").fails(73, "filesystem.no_parent")
    (work / "link").symlink_to(app.path)
    result = app.install(*release.pinned, "--install-path", work / "link/bin")
    result.fails(73, "filesystem.not_real", app.path / "bin")


def test_a_full_disk(app, release):
    needs.namespaces()
    wrap = in_mounts(f"mount -t tmpfs -o size=200k,mode=755 none {app.tree}")
    app.tree.mkdir()
    result = app.run(
        "sh",
        "-c",
        f'"$@"; s=$?; ls -A {app.tree}; exit $s',
        "sh",
        QUEEN,
        "supervisor-install",
        *release.pinned,
        wrap=wrap,
    )
    assert result.fails(73, "filesystem.full", app.tree).out == ".install.lock\n"


def test_noexec_matters_for_the_install_path_and_not_for_tmpdir(app, release, work):
    needs.namespaces()
    storage, tmp = app.tree.parent, work / "tmp"
    noexec = in_mounts(f"mount -o bind,noexec {storage} {storage}")
    app.install(*release.pinned, wrap=noexec).fails(73, "filesystem.noexec", "noexec mount")
    assert not app.folder().exists()
    app.install(*release.pinned, "--target", "darwin-arm64", wrap=noexec).ok()
    tmp.mkdir()
    elsewhere = {"wrap": in_mounts(f"mount -t tmpfs -o noexec none {tmp}"), "env": {"TMPDIR": tmp}}
    app.install(*release.pinned, **elsewhere).ok()
    app.install(*release.pinned, "--force", **elsewhere).ok()
    app.install(*release.pinned, wrap=noexec).fails(73, "filesystem.noexec")


def test_a_read_only_host_launches_verifies_and_confirms_an_install(app, release, work):
    needs.namespaces()
    app.install(*release.signed).ok()
    how = {"wrap": read_only(work.parent), "env": {"TMPDIR": work}}
    app.launch(**how).ok()
    app.queen("verify", **how).ok()
    app.install(*release.signed, **how).ok()
    app.install(*release.signed, "--force", **how).fails(73, "filesystem.read_only")


@pytest.mark.parametrize("home", [None, "/no/such/home", "home"])
def test_an_offline_install_needs_no_home_and_writes_none(app, release, work, home):
    (work / "home").mkdir()
    env = {"HOME": work / home if home else None}
    app.install(*release.signed, env=env).ok()
    app.install(
        *release.signed, "--force", env=env | {"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    ).fails(65, "signature.unknown_log")
    app.launch(env=env).ok()
    assert os.listdir(work / "home") == [] and sorted(os.listdir(app.path)) == [
        "artisan",
        "storage",
        "vendor",
    ]


def test_repair_and_prune_in_an_image_layer(installed, release, work):
    """overlayfs answers EXDEV when a folder of a lower layer is renamed."""
    needs.namespaces()
    flip_a_byte(installed.binary)
    storage = installed.tree.parent

    def in_new_layer(name, script):
        for part in ("upper", "work"):
            (work / name / part).mkdir(parents=True)
        layers = f"lowerdir={storage},upperdir={work}/{name}/upper,workdir={work}/{name}/work"
        wrap = in_mounts(f"mount -t overlay -o redirect_dir=off,{layers} none {storage}")
        return installed.run("sh", "-ec", script, wrap=wrap).ok().out

    install = f"{QUEEN} supervisor-install {' '.join(map(str, release.pinned))} >&2"
    repaired = in_new_layer("a", f"{install}; {LAUNCHER} --tag; ls -A {installed.tree}/0.6.0")
    assert repaired == f"genuine\n{NATIVE}\n"
    installed.pin_client("0.7.0")
    assert (
        in_new_layer("b", f"{QUEEN} prune --yes >&2; ls -A {installed.tree}") == ".install.lock\n"
    )


def test_a_killed_download_leaves_no_stale_lock_and_is_cleared(app, release, server):
    install = ("supervisor-install", "--base-url", server.url, "--manifest-sha256", release.pin)
    server.on(".tar.gz", stall, times=1)
    process = app.start(QUEEN, *install)
    eventually(lambda: len(server.requests) == 2)
    process.kill()
    finish(process)
    assert len(os.listdir(app.tree / "0.6.0")) == 1
    app.launch().fails(70, "unavailable.not_installed")
    app.queen(*install).ok()
    assert os.listdir(app.tree / "0.6.0") == [NATIVE]


def test_a_busy_lock_is_worth_a_retry(installed, release):
    with open(installed.tree / ".install.lock") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        installed.install(*release.pinned, "--force", "--timeout", "0.2").fails(
            75, "temporary.busy"
        )


def test_an_ordinary_user_installs_in_their_own_tree_only(installed, release):
    needs.commands_for_other_users()
    installed.install(*release.pinned, user=WORKER).fails(73, "filesystem.owner")
    installed.install(*release.pinned, "--owner", "0", user=WORKER).fails(
        78, "settings.invalid", "only root"
    )
    shutil.rmtree(installed.tree)
    refused = installed.install(*release.pinned, user=WORKER).fails(73, "filesystem.owner")
    assert "--install-path" not in refused.err
    elsewhere = ("--install-path", installed.queens_tree, "--no-launcher")
    installed.install(*release.pinned, *elsewhere, user=WORKER).fails(73, "filesystem.denied")
    chown_tree(installed.queens_tree.parent, WORKER)
    installed.install(*release.pinned, user=WORKER).fails(73, "filesystem.owner", "--install-path")
    installed.install(*release.pinned, *elsewhere, user=WORKER).ok()
    chown_tree(installed.path, WORKER)
    installed.install(*release.signed, user=WORKER).ok()
    installed.launch(user=WORKER).ok()


def test_owner_installs_and_later_updates_as_that_user(app, release, publisher):
    needs.commands_for_other_users()
    app.use_tree(app.queens_tree)
    theirs = (*release.pinned, "--owner", WORKER, "--json")
    assert app.install(*theirs, "--dry-run").ok().json["changed"]
    assert not app.tree.exists()
    assert app.install(*theirs).ok().json["changed"]
    assert owners(app.tree) == {WORKER}
    assert not app.install(*theirs).ok().json["changed"]
    app.install(*release.pinned).fails(73, "filesystem.owner", "--owner")
    app.install(*release.pinned, "--owner", STRANGER).fails(73, "filesystem.owner")

    (app.tree / "their notes").touch()
    (app.tree / "0.6.0/.scratch-left").mkdir()
    chown_tree(app.tree, WORKER)
    assert not app.install(*theirs).ok().json["changed"]

    newer = publisher.release("0.7.0")
    app.install(*newer.signed, "--supervisor-version", "0.7.0", "--owner", WORKER).ok()
    app.install(*theirs, "--force").ok()
    assert owners(app.tree) == {WORKER}


def test_owner_never_gives_a_tree_of_roots_away(in_storage, release):
    needs.commands_for_other_users()
    in_storage.install(*release.pinned, "--owner", WORKER).fails(73, "filesystem.owner", "--owner")
    assert owners(in_storage.tree) == {0}


def test_owner_writes_nothing_in_a_folder_that_is_not_a_tree(app, release):
    needs.root()
    before = snapshot(app.path)
    dry_run = ("--install-path", app.path, "--owner", WORKER, "--dry-run")
    app.install(*release.pinned, *dry_run).fails(73, "filesystem.owner")
    app.install(*release.pinned, "--install-path", app.path, "--owner", WORKER).fails(
        73, "filesystem.owner"
    )
    assert snapshot(app.path) == before


def test_a_failed_first_install_does_not_bar_the_owner(app, work):
    needs.root()
    app.install("--base-url", work, "--owner", WORKER).fails(69, "unavailable.release")
    assert owners(app.queens_tree) == {WORKER}


def test_with_no_home_at_all_no_trust_root_is_taken_from_the_working_directory(
    app, release, publisher
):
    needs.commands_for_other_users()
    for folder in ("here/.local/share/queen-supervisor-installer/sigstore", "None"):
        app.write(f"{folder}/trusted_root.json", publisher.trusted_root.read_bytes())
        app.write(f"{folder}/tuf.json", '{"root_version": 1000, "metadata": {}}')
    chown_tree(app.path, WORKER)
    for home in (None, "here"):
        env = {"HOME": home, "QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
        app.install(*release.signed, env=env, user=WORKER).fails(65, "signature.unknown_log")


def test_owner_is_suggested_only_for_a_tree_that_is_anothers(installed, release):
    def hint(**how):
        words = (*release.pinned, "--install-path", installed.tree)
        return installed.install(*words, **how).fails(73, "filesystem.owner").err

    needs.commands_for_other_users()
    os.chown(installed.tree / "0.6.0", STRANGER, -1)
    assert "--owner" not in hint()
    chown_tree(installed.tree, STRANGER)
    assert f"--owner {STRANGER}" in hint()


def test_another_user_is_told_who_can_install_in_the_release(app, release):
    needs.commands_for_other_users()
    app.install(*release.pinned, user=WORKER).fails(73, "filesystem.owner", "Run this as root.")
    os.chown(app.path / "vendor", STRANGER, -1)
    refused = app.install(*release.pinned, user=WORKER)
    refused.fails(73, "filesystem.owner", f"Run this as {STRANGER} or as root.")


def test_a_sticky_folder_protects_a_path_from_everyone_but_its_owner(work):
    needs.root()
    work.chmod(0o1777)
    require_private_ancestors(f"{work}/tree", SUPERUSER)
    os.chown(work, needs.STRANGER, -1)
    with pytest.raises(WrongOwner):
        require_private_ancestors(f"{work}/tree", SUPERUSER)
