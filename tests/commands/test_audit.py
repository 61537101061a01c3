"""`verify`, `list` and `prune`."""

import os
import shutil
import time
from datetime import datetime
from importlib import metadata

import pytest

from queen_app.settings import Settings
from queen_app.version import resolve
from queen_host.target import host_target
from queen_installer.audit.chain import prove
from queen_manifests.errors import WrongOwner
from support import needs
from support.app import SCRIPTS, chown_tree, edit_json, finish, flip_a_byte, snapshot
from support.needs import STRANGER, WORKER
from support.publisher import (
    BUNDLE,
    COMMIT,
    FOREIGN,
    MANIFEST,
    NATIVE,
    Key,
    identity,
    queen_archive,
    sha256,
)
from support.state import StateFolder


@pytest.fixture
def signed(app, release):
    app.install(*release.signed).ok()
    return app


@pytest.fixture
def run_engine(stack):
    def run(app, *lock, command=SCRIPTS / "queen-supervisor", **how):
        process = app.start(command, "--serve", *lock, **how)
        stack.callback(finish, process)
        stack.callback(process.kill)
        assert int(process.stdout.readline()) == process.pid
        return process

    return run


def test_verify_prints_the_evidence_with_no_source_and_no_write(signed, release, work):
    expected = {
        "trusted_by": "sigstore",
        "source_commit": COMMIT,
        "certificate_commit": COMMIT,
        "manifest_sha256": release.pin,
        "archive_sha256": sha256(release.archive().read_bytes()),
        "binary_sha256": sha256(release.binary),
    }
    shutil.rmtree(release.path)
    before = snapshot(work)
    evidence = signed.queen("verify", "--json").ok().json
    assert evidence.items() >= expected.items()
    assert (evidence["signer"]["identity"], evidence["log_entry"]["log_index"]) == (identity(), 2)
    assert evidence["log_entry"]["integrated_time"].endswith("Z")
    text = signed.queen("verify").ok().out
    assert all(fact in text for fact in (identity(), "number 2", NATIVE, *expected.values()))
    assert f"{COMMIT} in the certificate" in text
    assert snapshot(work) == before


def test_verify_sees_through_every_consistent_rewrite(signed, release, publisher):
    forged = publisher.engine(tag="forged")
    signed.rewrite_binary_and_receipt(forged)
    signed.queen("verify").fails(65, "binary.not_released")
    release.replace_archive(queen_archive(forged))
    shutil.copy(release.archive(), signed.folder())
    signed.queen("verify").fails(65, "archive.mismatch")
    shutil.copy(release.manifest, signed.folder())
    edit_json(signed.receipt, manifest_sha256=release.pin)
    signed.queen("verify").fails(65, "signature.invalid")
    (signed.folder() / BUNDLE).unlink()
    edit_json(
        signed.receipt,
        trusted_by="pin",
        signer=None,
        archive_sha256=sha256(release.archive().read_bytes()),
    )
    signed.queen("verify").fails(65, "signature.missing")


@pytest.mark.parametrize(
    "claim",
    [{"source_commit": "0" * 40}, {"archive_sha256": "0" * 64}, {"manifest_sha256": "0" * 64}],
)
def test_verify_holds_the_receipt_to_the_manifest(signed, claim):
    edit_json(signed.receipt, **claim)
    signed.queen("verify").fails(65, "receipt.mismatch")


def test_verify_by_pin_key_and_lock(installed, release, work):
    installed.queen("verify").fails(65, "signature.missing")
    pin = ("--manifest-sha256", release.pin)
    assert installed.queen("verify", *pin, "--json").ok().json["signer"] is None
    installed.queen("lock", *release.signed).ok()
    evidence = installed.queen("verify", "--json").ok().json
    assert evidence["signer"] == evidence["locked_signer"] and evidence["log_entry"]
    flip_a_byte(installed.folder() / MANIFEST)
    installed.queen("verify").fails(65, "pin.mismatch")
    installed.lock.unlink()
    release.sign_with(key := Key(work / "key.pub"))
    installed.install(*release.signed, "--key", key.path).ok()
    assert installed.queen("verify", "--key", key.path, "--json").ok().json["log_entry"] is None


def test_verify_does_not_take_a_locks_word_for_an_unsigned_release(installed, release):
    pin = ("--manifest-sha256", release.pin)
    (release.path / BUNDLE).unlink()
    installed.queen("lock", *release.pinned).ok()
    installed.queen("verify").fails(65, "signature.missing", "--manifest-sha256")
    installed.queen("verify", *pin).ok()


def test_verify_takes_the_install_path_from_the_apps_files(app, release, work):
    app.write(".env", f"QUEEN_SUPERVISOR_INSTALL_PATH={work}/tree\n")
    app.install(*release.signed, "--no-launcher").ok()
    assert f"{work}/tree/" in app.queen("verify", "--json").ok().out


def test_verify_takes_no_key_and_no_pin_from_the_apps_files(app, release, work):
    release.sign_with(key := Key(work / "key.pub"))
    app.install(*release.signed, "--key", key.path).ok()
    for line in (f"KEY={key.path}", f"MANIFEST_SHA256={release.pin}"):
        app.write(".env", f"QUEEN_SUPERVISOR_{line}\n")
        assert app.queen("verify").code == 65
        name, value = f"QUEEN_SUPERVISOR_{line}".split("=")
        app.queen("verify", env={name: value}).ok()


def test_under_a_lock_a_kept_signature_is_still_checked_and_shown(signed, release):
    signed.queen("lock", *release.signed).ok()
    assert signed.queen("verify", "--json").ok().json["log_entry"]["log_index"] == 2
    (signed.folder() / BUNDLE).write_text("{}")
    signed.queen("verify").fails(65, "signature.malformed")


def test_verify_never_fetches_what_is_missing(signed, server, release):
    (signed.folder() / release.archive().name).unlink()
    mirror = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": server.url}
    signed.queen("verify", env=mirror).fails(65, "archive.missing", "has no")
    assert server.requests == []


def test_root_audits_a_tree_that_it_would_not_run(signed):
    needs.root()
    chown_tree(signed.tree, WORKER)
    assert signed.queen("verify", "--json").ok().json["owner_uid"] == WORKER
    assert signed.queen("list", "--json").ok().json["installed"][0]["intact"]
    os.chown(signed.binary, STRANGER, -1)
    signed.queen("verify").fails(73, "filesystem.owner")


def test_verify_running(signed, release, publisher, run_engine, stack):
    signed.queen("verify", "--running").fails(1, "state.missing")
    state = StateFolder(signed.state, stack)
    signed.queen("verify", "--running").fails(1, "state.not_live")
    master = run_engine(signed, signed.state / "supervisor.lock")
    state.set_pid(run_engine(signed).pid)
    signed.queen("verify", "--running").fails(1, "state.process", "hold the state")
    state.set_pid(master.pid)
    signed.install(*release.signed, "--force").ok()
    assert not signed.queen("verify", "--running", "--json").ok().json["running"]["needs_restart"]
    signed.install(*publisher.release(tag="rebuilt").signed, "--force").ok()
    result = signed.queen("verify", "--running", "--json").fails(
        1, "check.needs_restart", master.pid
    )
    assert result.json["running"]["binary_sha256"] == sha256(release.binary)


@pytest.fixture
def three(app, publisher):
    """0.6.0, 0.9.0 and 0.10.0 are installed, and the app wants the last."""
    for version in ("0.6.0", "0.9.0", "0.10.0"):
        app.pin_client(version)
        app.install(*publisher.release(version).pinned).ok()
    return app


OLD = {"QUEEN_SUPERVISOR_VERSION": "0.6.0"}


def versions(app):
    return sorted(name for name in os.listdir(app.tree) if name != ".install.lock")


def test_list(three, publisher, run_engine):
    three.install("--base-url", publisher.path / "v{version}", "--target", FOREIGN, env=OLD).ok()
    run_engine(three, env=OLD)
    flip_a_byte(three.folder("0.9.0") / "queen-supervisor")
    keys = ("version", "platform", "trusted_by", "intact", "wanted", "running")
    rows = [
        tuple(map(row.get, keys)) for row in three.queen("list", "--json").ok().json["installed"]
    ]
    assert set(rows[:2]) == {
        ("0.6.0", NATIVE, None, None, False, True),
        ("0.6.0", FOREIGN, "sigstore", True, False, False),
    }
    assert rows[2:] == [
        ("0.9.0", NATIVE, None, False, False, False),
        ("0.10.0", NATIVE, None, None, True, False),
    ]
    text = three.queen("list").ok().out
    assert "has changed" in text and "0.10.0 is not proved: there is no signature" in text
    pin = ("--manifest-sha256", sha256((three.folder("0.10.0") / MANIFEST).read_bytes()))
    assert three.queen("list", *pin, "--json").json["installed"][-1]["trusted_by"] == "pin"
    assert "requires" in three.queen("list", "--manifest-sha256", "0" * 64).ok().out


def test_list_and_prune_with_nothing_installed(app):
    assert app.queen("list", "--json").ok().json["installed"] == []
    assert not app.queen("prune", "--yes", "--json").ok().json["changed"]
    (app.path / "1.2.3").mkdir()
    app.queen("prune", "--yes", "--install-path", app.path).ok()
    assert sorted(os.listdir(app.path)) == ["1.2.3", "artisan", "storage", "vendor"]


def test_a_missing_app_is_named_as_the_cause(app, work):
    missing = ("--app-dir", work / "missing")
    app.queen("list", "--install-path", "tree", *missing).fails(78, "settings.app_dir")
    app.queen("lock", "--check", *missing).fails(1, "settings.app_dir")


def test_prune_shows_first_and_removes_only_with_yes(three):
    before = snapshot(three.tree)
    shown = three.queen("prune", "--json").ok().json
    assert [entry["version"] for entry in shown["would_remove"]] == ["0.6.0", "0.9.0"]
    assert snapshot(three.tree) == before and not shown["changed"]
    assert three.queen("prune", "--yes", "--json").ok().json["removed"] == shown["would_remove"]
    assert versions(three) == ["0.10.0"]
    three.launch().ok()


def test_an_audit_accepts_the_trusted_owner_below_a_folder_of_roots(signed):
    needs.root()
    chown_tree(signed.folder(), STRANGER)
    signed.queen("verify").fails(73, "filesystem.owner")
    signed.queen("verify", env={"QUEEN_SUPERVISOR_TRUSTED_OWNER": STRANGER}).ok()


def test_prune_keeps_retained_apps_and_the_apps_own_pin_despite_an_override(three, new_app, work):
    retained = new_app("retained")
    retained.pin_client("0.9.0")
    (work / "empty").mkdir()
    three.queen("prune", "--yes", "--keep-app", work / "empty").fails(78, "settings.app_dir")
    three.queen("prune", "--yes", "--keep-app", work / "typo").fails(2, "usage.invalid")
    three.queen("prune", "--yes", "--keep-app", retained.path, env=OLD).ok()
    assert len(versions(three)) == 3


def test_prune_keeps_what_runs_even_after_a_reinstall(three, publisher, run_engine):
    run_engine(three, env=OLD)
    three.install("--base-url", publisher.path / "v0.6.0", "--force", env=OLD).ok()
    three.queen("prune", "--yes").ok()
    assert versions(three) == ["0.10.0", "0.6.0"]


def test_prune_keeps_what_runs_out_of_its_sight(three, run_engine, stack):
    needs.namespaces()
    run_engine(three, env=OLD)
    StateFolder(three.state, stack).hold().status(engine_version="0.9.0")
    three.queen("prune", "--yes", wrap=["unshare", "--pid", "--fork", "--mount-proc"]).ok()
    assert len(versions(three)) == 3


def test_a_deploy_user_sees_what_another_user_runs(three, run_engine):
    needs.commands_for_other_users()
    three.queen("vendor", "--python", needs.python("3")).ok()
    chown_tree(three.tree, STRANGER)
    env = OLD | {"QUEEN_SUPERVISOR_TRUSTED_OWNER": STRANGER}
    run_engine(three, command=three.vendored, env=env, user=WORKER)
    assert three.queen("list", "--json", user=STRANGER).ok().json["installed"][0]["running"]
    three.queen("prune", "--yes", user=WORKER).fails(73, "filesystem.owner")


def test_a_user_who_can_see_no_master_does_not_say_that_none_runs(three, stack):
    needs.commands_for_other_users()
    StateFolder(three.state, stack).hold().status()
    assert three.queen("list", "--json", user=STRANGER).ok().json["installed"][0]["running"] is None
    assert "unknown" in three.queen("list", user=STRANGER).out


def test_prune_touches_nothing_that_is_not_ours(three, work):
    (three.tree / "README").write_text("mine")
    (three.tree / "0.6.0/notes").write_text("mine")
    (three.folder("0.9.0") / "core").write_text("mine")
    (work / "outside").mkdir()
    (work / "outside/queen-supervisor").write_text("mine")
    (three.tree / "0.6.0" / FOREIGN).symlink_to(work / "outside")
    assert "core, which this tool did not install" in three.queen("prune", "--yes").ok().out
    assert versions(three) == ["0.10.0", "0.6.0", "0.9.0", "README"]
    assert sorted(os.listdir(three.tree / "0.6.0")) == [FOREIGN, "notes"]
    assert (work / "outside/queen-supervisor").exists()


def test_prune_in_the_shared_folder_does_not_guess_at_the_live_version(three, work):
    (work / "shared").mkdir()
    three.tree = three.tree.rename(three.queens_tree)
    (work / "shared/storage").symlink_to(three.tree.parent)
    three.queen("prune", "--yes", cwd=work / "shared").fails(78, "settings.no_version")
    three.queen("prune", "--yes", "--keep-app", work / "shared").fails(78, "settings.app_dir")
    three.queen("prune", "--yes", "--supervisor-version", "0.10.0", cwd=work / "shared").fails(
        78, "settings.app_dir"
    )
    assert len(versions(three)) == 3


def test_verify_uses_a_file_that_is_named(signed, release, server):
    signed.queen("verify", "--base-url", "absent").ok()
    signed.queen("verify", env={"QUEEN_SUPERVISOR_MANIFEST": "absent"}).ok()
    signed.queen("verify", "--manifest", "absent").fails(65, "manifest.missing", "absent")
    signed.queen("verify", "--archive", release.archive(FOREIGN)).fails(65, "archive.mismatch")
    signed.queen("verify", "--manifest", f"{server.url}/{MANIFEST}").fails(
        2, "usage.invalid", "no request"
    )
    assert server.requests == []


def test_a_binary_and_receipt_rewritten_together_pass_no_verdict(signed, release, publisher):
    signed.rewrite_binary_and_receipt(publisher.engine(tag="forged"))
    (row,) = signed.queen("list", "--json").ok().json["installed"]
    assert (row["intact"], row["trusted_by"], row["problem"]["code"]) == (
        False,
        None,
        "binary.not_released",
    )
    (signed.folder() / BUNDLE).unlink()  # Having nothing to check the top by does not hide it.
    assert signed.queen("list", "--json").json["installed"][0]["problem"]
    shutil.copy(release.bundle, signed.folder())
    assert "both rewritten" in signed.install(*release.signed).ok().err
    assert signed.launch("--tag").out == "genuine\n"


def test_with_no_key_at_hand_list_says_not_proved_and_with_the_wrong_one_it_objects(
    app, release, work
):
    release.sign_with(key := Key(work / "key.pub"))
    app.install(*release.signed, "--key", key.path).ok()

    def row(*options):
        return app.queen("list", *options, "--json").ok().json["installed"][0]

    assert (row()["proved"], row()["intact"]) == (False, None) and "by a key" in row()["not_proved"]
    assert row("--key", key.path)["trusted_by"] == "key"
    assert not row("--key", Key(work / "other.pub").path)["intact"]
    assert not row("--certificate-identity", "a@b.test")["intact"]


def test_under_a_lock_list_names_the_option_for_the_locks_signer(app, release, work):
    release.sign_with(key := Key(work / "key.pub"))
    app.queen("lock", *release.signed, "--key", key.path).ok()
    app.install(*release.signed).ok()
    assert "name it with --key" in app.queen("list", "--json").ok().out


def test_fifty_reports_can_be_told_apart(signed):
    report = signed.queen("verify", "--json").ok().json
    assert report["host"] == os.uname().nodename
    assert report["installer_version"] == metadata.version("queen-supervisor-installer")
    assert abs(datetime.fromisoformat(report["verified_at"]).timestamp() - time.time()) < 600


def test_verify_offers_no_option_that_it_would_ignore(signed):
    for options in (
        ["--ca-bundle", "x"],
        ["--timeout", "1"],
        ["--state-dir", "x"],
        ["--sbom", "--json"],
    ):
        signed.queen("verify", *options).fails(2, "usage.invalid")


@pytest.mark.parametrize("layout", ["releases/{}", "builds/{}/backend"])
def test_prune_finds_the_other_releases_that_share_a_tree(new_app, publisher, work, layout):
    (work / "site/shared").mkdir(parents=True)
    releases = {}
    for number, version in (
        (39, "0.4.0"),
        (40, "0.5.0"),
        (41, "0.6.0"),
        (42, "0.7.0"),
        (43, "0.8.0"),
    ):
        releases[number] = app = new_app(f"site/{layout.format(number)}")
        (app.path / "storage").rmdir()
        (app.path / "storage").symlink_to(work / "site/shared")
        app.pin_client(version)
        app.tree = work / "site/shared/queen-supervisor-bin"
        place = ("--install-path", app.tree, "--no-launcher")
        app.install(*publisher.release(version).pinned, *place).ok()
    (work / "site/current").symlink_to(
        (work / "site" / layout.partition("/")[0] / "42").rename(work / "site/live")
    )
    releases[39].drop_client()
    releases[39].lock.write_text("half written")
    (releases[40].path / "storage").unlink()  # It has a storage of its own, so it does not share.
    result = releases[43].queen("prune", "--yes").ok()
    assert versions(releases[43]) == ["0.6.0", "0.7.0", "0.8.0"]
    assert "going on without" in result.err and "/39" in result.err


def test_prune_stops_at_a_release_that_it_cannot_read_and_at_no_other_neighbour(
    new_app, release, work
):
    needs.commands_for_other_users()
    app, other = new_app("site/releases/2"), new_app("site/releases/1")
    (work / "site/shared").mkdir()
    app.install(*release.pinned).ok()
    chown_tree(work / "site", WORKER)
    os.chown(other.path, STRANGER, STRANGER)
    other.path.chmod(0o750)
    app.queen("prune", user=WORKER).ok()  # Its own vendor folder is nobody else's.
    shared = ("--install-path", work / "site/shared/engines")
    app.install(*release.pinned, *shared, user=WORKER).ok()
    app.queen("prune", *shared, user=WORKER).fails(73, "filesystem.unreadable", other.path)
    other.path.chmod(0o755)
    other.write("composer.json", "{}").chmod(0o600)
    app.queen("prune", *shared, user=WORKER).fails(73, "filesystem.unreadable", "composer.json")
    www = (work / "site/releases").rename(work / "site/www")
    assert "going on without" in app.queen("prune", *shared, user=WORKER, cwd=www / "2").ok().err
    os.chown(www, STRANGER, STRANGER)
    www.chmod(0o711)
    app.queen("prune", *shared, user=WORKER, cwd=www / "2").ok()


def test_a_loosened_tree_in_storage_stops_neither_list_nor_prune(three, release):
    three.install(
        *release.pinned, "--install-path", three.queens_tree, "--no-launcher", env=OLD
    ).ok()
    three.queens_tree.chmod(0o775)
    for command in (["list"], ["prune", "--yes"]):
        assert "the engines in storage are left out" in three.queen(*command).ok().err
    assert versions(three) == ["0.10.0"]
    shutil.rmtree(three.tree)
    three.queen("list").fails(73, "filesystem.writable")


def test_a_receipt_that_names_queen_beside_anothers_signature_fails_under_a_pin(signed, release):
    release.sign("mallory@example.test")
    shutil.copy(release.path / BUNDLE, signed.binary.parent)
    signed.queen("verify", "--manifest-sha256", release.pin).fails(65, "signature.signer")


def test_a_proof_is_for_the_owners_that_are_asked_and_stops_at_an_unproved_link(installed):
    settings = Settings({"app_dir": str(installed.path)}, {})
    proof = prove(settings, resolve(settings), host_target())
    assert "no signature" in proof.first_link.message and proof.signer_not_proved is None
    with pytest.raises(WrongOwner):
        prove(settings, resolve(settings), host_target(), frozenset({STRANGER}))


def test_verify_finds_what_was_not_kept_beside_a_named_manifest(signed, release):
    (signed.folder() / release.archive().name).unlink()
    signed.queen("verify").fails(65, "archive.missing")
    signed.queen("verify", "--manifest", release.manifest).ok()


def running(app, **how):
    return [row["running"] for row in app.queen("list", "--json", **how).ok().json["installed"]]


def test_a_status_counts_as_a_running_engine_only_while_its_lock_is_held(installed, stack):
    assert running(installed) == [False]
    state = StateFolder(installed.state, stack)
    state.status(engine_version="0.6.0")
    assert running(installed) == [False]
    state.hold()
    assert running(installed) == [True]
    state.status(engine_version=["0.6.0"])
    assert running(installed) == [False]


def test_an_engine_is_told_from_its_twin_in_storage(installed, release, run_engine, stack):
    installed.install(
        *release.pinned, "--install-path", installed.queens_tree, "--no-launcher"
    ).ok()
    state = StateFolder(installed.state, stack)
    master = run_engine(installed, installed.state / "supervisor.lock")
    state.set_pid(master.pid, engine_version="0.6.0")
    assert running(installed) == [True, False]
    first, second, _ = installed.queen("prune").ok().out.splitlines()
    assert "in the release" in first and "in storage" in second
    named = installed.queen("list", "--install-path", installed.queens_tree).ok()
    assert named.out.splitlines()[1].endswith(str(installed.queens_tree))
    needs.commands_for_other_users()
    assert running(installed, user=STRANGER) == [True, None]


def test_list_shows_an_engine_that_is_between_two_folders(installed):
    installed.folder().rename(installed.folder(target=f".next-{NATIVE}"))
    assert running(installed) == [False]


def test_a_claimed_signer_matters_only_where_no_signature_was_checked(signed, release):
    def why(*options):
        return signed.queen("verify", *options, "--json").ok().json["signer_not_proved"]

    edit_json(signed.receipt, signer={"identity": "a@b.test", "issuer": "c"})
    assert why() is None
    assert "name it with --certificate-identity" in why("--manifest-sha256", release.pin)
