import base64
import json
import shutil

import pytest

from support import needs
from support.app import chown_tree, edit_json, flip_a_byte, snapshot
from support.publisher import (
    BUNDLE,
    FOREIGN,
    MANIFEST,
    NATIVE,
    TRIPLES,
    Key,
    header_only,
    identity,
    sha256,
)


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.fixture
def locked(app, release):
    app.queen("lock", *release.signed).ok()
    return app


def test_the_lock_holds_the_signer_and_every_digest_and_its_proof(locked, release):
    assert json.loads(locked.lock.read_text()) == {
        "schema_version": 1,
        "version": "0.6.0",
        "manifest_sha256": release.pin,
        "signer": {"identity": identity(), "issuer": "https://token.actions.githubusercontent.com"},
        "manifest_base64": encoded(release.manifest),
        "bundle_base64": encoded(release.bundle),
        "targets": {
            target: {
                "archive_sha256": sha256(release.archive(target).read_bytes()),
                "binary_sha256": sha256(
                    release.binary if target == NATIVE else header_only(target)
                ),
            }
            for target in TRIPLES
        },
    }


def test_the_same_release_gives_the_same_bytes_from_any_source(locked, release, server):
    release.sign()
    assert not locked.queen("lock", "--base-url", server.url, "--json").ok().json["changed"]
    assert not locked.queen("lock", *release.pinned, "--json").ok().json["changed"]


def test_an_install_under_a_lock_needs_only_the_archive(locked, release):
    release.bundle.unlink()
    manifest = release.manifest.rename(locked.path / "elsewhere")
    assert locked.install(*release.signed, "--locked", "--json").ok().json["trusted_by"] == "lock"
    locked.launch().ok()
    locked.install(*release.signed, "--manifest-sha256", "0" * 64).fails(65, "pin.mismatch")
    manifest.rename(release.manifest)
    locked.queen("lock", *release.signed).fails(65, "signature.missing")


def test_a_lock_vouches_for_its_own_key_only(app, release, work):
    key, other = Key(work / "key.pub"), Key(work / "other.pub")
    release.sign_with(key)
    app.queen("lock", *release.signed, "--key", key.path).ok()
    release.bundle.unlink()
    app.install(*release.signed, "--key", key.path).ok()
    app.install(*release.signed, "--key", other.path).fails(65, "signature.invalid")
    app.queen("lock", "--check", "--key", key.path).ok()
    app.queen("lock", "--check", "--key", other.path).fails(1, "signature.invalid")
    app.queen("lock", "--check").fails(1, "signature.signer", "--key")
    app.queen("verify").fails(65, "signature.signer", "--key")
    assert app.queen("verify", "--key", key.path, "--json").ok().json["signer"]


def test_a_release_that_was_replaced_is_neither_installed_nor_locked(locked, publisher):
    before, replaced = locked.lock.read_bytes(), publisher.release(tag="replaced")
    locked.install(*replaced.signed).fails(65, "archive.mismatch")
    locked.install("--manifest", replaced.manifest).fails(65, "pin.mismatch", locked.lock)
    locked.queen("lock", *replaced.signed).fails(65, "pin.release_replaced")
    assert locked.lock.read_bytes() == before


def test_one_bad_archive_means_no_lock(app, release):
    flip_a_byte(release.archive(FOREIGN))
    app.queen("lock", *release.signed).fails(65, "archive.mismatch")
    app.queen("lock", *release.signed, "--archive", release.archive()).fails(78, "settings.invalid")
    assert not app.lock.exists()


def test_check_follows_the_composer_package(app, publisher):
    base = ("--base-url", publisher.path / "v{version}")
    publisher.release("0.6.0")
    publisher.release("0.8.1")
    app.queen("lock", "--check").fails(1, "settings.lock_missing")
    app.queen("lock", *base).ok()
    app.queen("lock", "--check").ok()
    app.queen("lock", "--check", "--manifest-sha256", "0" * 64).fails(1, "pin.mismatch")
    app.write(
        "composer.lock", '{"packages": [{"name": "queen-mq/php-client", "version": "2.5.0"}]}'
    )
    app.queen("lock", "--check", "--json").fails(1, "settings.version_conflict", "0.6.0", "0.8.1")
    app.pin_client("0.8.1")
    app.install(*base).fails(78, "settings.version_conflict")
    assert app.queen("lock", *base, "--json").ok().json["version"] == "0.8.1"
    app.queen("lock", "--check").ok()
    assert "will stop" in app.queen("lock", *base, "--supervisor-version", "0.6.0").ok().err


def test_before_composer_install_the_lock_follows_composers(app, publisher):
    app.drop_client()
    app.write(
        "composer.lock", '{"packages": [{"name": "queen-mq/php-client", "version": "2.5.0"}]}'
    )
    locked = app.queen("lock", *publisher.release("0.8.1").pinned, "--json").ok()
    assert locked.json["version"] == "0.8.1"


def test_with_nothing_else_to_go_by_the_lock_keeps_its_version(app, publisher):
    release = publisher.release("0.9.0")
    app.drop_client()
    app.queen("lock", *release.signed, "--supervisor-version", "0.9.0").ok()
    assert not app.queen("lock", *release.signed, "--json").ok().json["changed"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not JSON"),
        ("<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> b\n", "merge conflict"),
        ("{}", "schema_version"),
    ],
)
def test_a_damaged_lock_stops_everything_until_it_is_written_again(
    installed, release, content, cause
):
    installed.lock.write_text(content)
    installed.drop_client()
    installed.install(*release.pinned).fails(65, "pin.lock_damaged", cause)
    installed.launch().fails(70, "pin.lock_damaged", cause)
    installed.queen("lock", "--check").fails(1, "pin.lock_damaged")
    installed.queen("prune", "--yes").fails(65, "pin.lock_damaged")
    installed.queen("lock", *release.signed).fails(65, "pin.lock_damaged", "--supervisor-version")
    installed.pin_client("0.6.0")
    installed.queen("lock", *release.signed).ok()
    installed.launch().ok()


def test_a_newer_lock_is_neither_used_nor_overwritten(locked, release):
    edit_json(locked.lock, schema_version=2)
    locked.install(*release.signed).fails(65, "pin.lock_newer", "Upgrade")
    locked.launch().fails(70, "pin.lock_newer")
    locked.queen("lock", *release.signed).fails(65, "pin.lock_newer")


def test_an_edited_archive_digest_is_noticed(installed, release):
    installed.queen("lock", *release.pinned).ok()
    digest = sha256(release.archive().read_bytes())
    installed.lock.write_text(installed.lock.read_text().replace(digest, "0" * 64))
    installed.install(*release.signed, "--force").fails(65, "pin.lock_mismatch")
    installed.install(*release.signed, "--force", "--dry-run").fails(65, "pin.lock_mismatch")
    installed.queen("verify").fails(65, "pin.lock_mismatch")
    installed.queen("mirror", "copy", *release.signed).fails(65, "pin.lock_mismatch")
    installed.queen("mirror", release.path.parent, "--check").fails(1, "pin.lock_mismatch")


def test_check_sees_past_a_stale_vendor_folder_and_a_client_that_is_too_new(locked):
    composer_lock = '{"packages": [{"name": "queen-mq/php-client", "version": "%s"}]}'
    locked.drop_client()
    locked.write("composer.lock", composer_lock % "9.0.0")
    locked.queen("lock", "--check").fails(1, "settings.unknown_client")
    locked.queen("lock", "--check", "--supervisor-version", "0.6.0").ok()
    locked.pin_client("0.6.0")
    locked.queen("lock", "--check").ok()
    locked.write("composer.lock", composer_lock % "2.7.0")
    locked.queen("lock", "--check").fails(
        1, "settings.version_conflict", "0.9.0", "composer install"
    )


def test_with_a_stale_vendor_folder_every_hint_leads_to_composer(app, publisher):
    newer = publisher.release("0.8.1")
    app.write(
        "composer.lock", '{"packages": [{"name": "queen-mq/php-client", "version": "2.5.0"}]}'
    )
    app.queen("lock", *newer.signed).fails(78, "settings.version_conflict", "`composer install`")
    app.queen("lock", *newer.signed, "--supervisor-version", "0.8.1").ok()
    app.install(*newer.signed).fails(78, "settings.version_conflict", "`composer install`")
    app.queen("lock", "--check").fails(1, "settings.version_conflict", "`composer install`")
    app.pin_client("0.8.1")
    app.queen("lock", "--check").ok()


def test_a_source_with_one_target_is_locked_by_naming_it(app, release):
    app.queen("mirror", "copy", *release.signed, "--target", NATIVE).ok()
    source = ("--base-url", "copy/v{version}")
    app.queen("lock", *source).fails(69, "unavailable.asset", "--target")
    app.queen("lock", *source, "--target", NATIVE).ok()
    app.queen("lock", "--check").ok()
    app.install(*source).ok()
    app.install(*release.signed, "--target", FOREIGN).fails(69, "unavailable.target", FOREIGN)


@pytest.mark.parametrize("command", ["lock", "init"])
def test_locking_again_keeps_the_targets_until_others_are_named(app, publisher, release, command):
    def locked(*options):
        app.queen(command, "--base-url", publisher.path / "v{version}", *options).ok()
        return set(json.loads(app.lock.read_text())["targets"])

    assert locked("--target", NATIVE) == {NATIVE}
    newer = publisher.release("0.7.0")
    newer.archive("darwin-arm64").unlink()
    app.pin_client("0.7.0")
    assert locked() == {NATIVE}
    assert locked("--target", FOREIGN) == {FOREIGN}


def test_the_hint_for_a_target_that_the_lock_lacks_adds_it_and_keeps_the_others(app, release):
    app.env["QUEEN_SUPERVISOR_RELEASE_BASE_URL"] = release.path
    app.queen("lock", "--target", "darwin-arm64").ok()
    app.install().fails(69, "unavailable.target").follow_hint(app)
    assert set(json.loads(app.lock.read_text())["targets"]) == {"darwin-arm64", NATIVE}
    app.install().ok()


def test_a_target_that_the_next_release_lacks_is_not_dropped_silently(locked, publisher):
    before, newer = locked.lock.read_bytes(), publisher.release("0.7.0")
    document = newer.document()
    document["artifacts"] = [each for each in document["artifacts"] if each["os"] == "linux"]
    newer.publish(json.dumps(document).encode())
    locked.pin_client("0.7.0")
    locked.queen("lock", *newer.signed).fails(69, "unavailable.target", "darwin-arm64", "--target")
    assert locked.lock.read_bytes() == before
    locked.queen("lock", *newer.signed, "--target", "linux-arm64").ok()


def test_check_proves_the_signer_offline_and_says_what_it_left(locked, release):
    shutil.rmtree(release.path)
    assert f"signed by {identity()}" in (text := locked.queen("lock", "--check").ok().out)
    assert "does not download the engine" in text
    assert locked.queen("lock", "--check", "--json").json["binaries_checked"] is False
    locked.queen("lock", "--check", "--base-url", "x").fails(2, "usage.invalid", "not used")
    shipped = {"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    locked.queen("lock", "--check", env=shipped).fails(1, "signature.unknown_log")


GENUINE = object()
FORGERIES = {
    "no proof": ({"manifest_base64": None}, "pin.lock_unproved"),
    "no bundle": ({}, "pin.lock_unproved"),
    "no signer": ({"signer": None}, "pin.lock_unproved"),
    "Queen's bundle": ({"bundle_base64": GENUINE}, "signature.invalid"),
    "Queen's proof": (
        dict.fromkeys(("bundle_base64", "manifest_base64"), GENUINE),
        "pin.lock_mismatch",
    ),
    "other archives": (
        dict.fromkeys(("bundle_base64", "manifest_base64", "manifest_sha256"), GENUINE),
        "pin.lock_mismatch",
    ),
    "other manifest": (
        dict.fromkeys(("bundle_base64", "manifest_base64", "targets"), GENUINE),
        "pin.mismatch",
    ),
    "not base64": ({"bundle_base64": "e30=\n!"}, "pin.lock_damaged"),
}


@pytest.mark.parametrize(("changes", "code"), FORGERIES.values(), ids=FORGERIES)
def test_a_lock_of_an_unsigned_build_in_queens_name_fails_the_check(
    locked, publisher, changes, code
):
    genuine = json.loads(locked.lock.read_text())
    locked.lock.unlink()
    locked.queen("lock", *publisher.release(tag="unsigned", folder="other").pinned).ok()
    changes = {"signer": GENUINE} | changes
    edit_json(locked.lock, **{k: genuine[k] if v is GENUINE else v for k, v in changes.items()})
    assert locked.queen("lock", "--check").fails(1, code).out == ""


def test_check_is_for_the_expected_signer_and_not_the_one_that_the_lock_names(app, release):
    release.sign("mallory@example.test")
    theirs = ("--certificate-identity", "mallory@example.test")
    app.queen("lock", *release.signed, *theirs).ok()
    app.queen("lock", "--check").fails(1, "signature.signer", "mallory")
    app.queen("lock", "--check", *theirs).ok()
    edit_json(app.lock, signer={"identity": identity(), "issuer": "https://issuer.test"})
    app.queen("lock", "--check", *theirs).fails(1, "signature.signer", "the lock names")


def test_a_lock_whose_version_was_edited_fails_the_check(locked):
    locked.pin_client("0.7.0")
    edit_json(locked.lock, version="0.7.0")
    locked.queen("lock", "--check").fails(1, "signature.signer")


def test_a_lock_made_by_a_pin_needs_that_pin_and_names_no_signer(app, release):
    app.queen("lock", *release.pinned).ok()
    app.queen("lock", "--check").fails(1, "pin.lock_unproved", "--manifest-sha256")
    pin = ("--manifest-sha256", release.pin)
    assert app.queen("lock", "--check", *pin, "--json").ok().json["signer"] is None
    assert json.loads(app.lock.read_text()).get("bundle_base64") is None
    assert "No signature was verified" in app.queen("lock", "--check", *pin).out


@pytest.mark.parametrize("missing", ["manifest_base64", "bundle_base64"])
def test_half_a_proof_does_not_pass_with_a_pin_either(locked, release, missing):
    edit_json(locked.lock, **{missing: None})
    checked = locked.queen("lock", "--check", "--manifest-sha256", release.pin)
    checked.fails(1, "pin.lock_unproved", "does not contain")


def test_a_lock_by_a_pin_keeps_the_signature_that_the_old_lock_proves(locked, release):
    before = locked.lock.read_bytes()
    locked.queen("lock", *release.pinned).ok()
    assert locked.lock.read_bytes() == before
    edit_json(locked.lock, signer={"identity": identity(), "issuer": "https://issuer.test"})
    locked.queen("lock", *release.pinned).ok()
    assert json.loads(locked.lock.read_text())["signer"] is None


def test_a_missing_app_is_named_before_anything_is_downloaded(app, release, server, work):
    words = ("--app-dir", work / "absent", "--supervisor-version", release.version)
    assert "absent" in app.queen("lock", *words, "--base-url", server.url).err
    assert server.requests == []


def test_a_pin_does_not_let_a_false_signature_pass_or_stay(locked, release):
    good = locked.lock.read_bytes()
    edit_json(
        locked.lock, bundle_base64=base64.b64encode(release.forge.sign(b"x", identity())).decode()
    )
    forged = locked.lock.read_bytes()
    locked.queen("lock", "--check", "--manifest-sha256", release.pin).fails(1, "signature.invalid")
    locked.queen("lock", *release.signed).ok()
    assert locked.lock.read_bytes() == good
    locked.lock.write_bytes(forged)
    locked.queen("lock", *release.pinned).ok()
    assert json.loads(locked.lock.read_text())["signer"] is None


def test_a_proof_too_large_for_a_lock_writes_none(app, release):
    release.publish(json.dumps(release.document() | {"padding": "x" * 50_000}).encode())
    app.queen("lock", *release.signed).fails(65, "manifest.too_large", "64 KiB")
    assert not app.lock.exists()


def test_an_unchanged_install_under_a_lock_gets_the_locks_signature_back(locked, release):
    locked.install(*release.signed).ok()
    whole = snapshot(locked.tree)
    for name in (BUNDLE, MANIFEST, release.archive().name):
        (locked.folder() / name).write_text("{}")
        assert locked.install(*release.signed, "--json").ok().json["changed"]
        assert snapshot(locked.tree) == whole
    edit_json(locked.receipt, source_commit="0" * 40)
    assert locked.install(*release.signed, "--json").ok().json["changed"]
    log = locked.install(*release.signed, "--verbose").ok().err
    assert "its engine fits" in log and "was signed by" not in log


def test_a_new_signer_is_told_that_the_old_signature_is_in_the_lock(locked, release, work):
    release.sign_with(key := Key(work / "key.pub"))
    by_key = (*release.signed, "--key", key.path)
    locked.install(*by_key).fails(65, "signature.signer", "in the app's lock", "remove the lock")
    release.sign()
    other = ("--bundle", release.bundle, "--key", key.path)
    assert "lock" not in locked.install(*release.signed, *other).fails(65, "signature.signer").err
    release.sign_with(key)
    locked.lock.unlink()
    locked.queen("lock", *by_key).ok()
    locked.install(*by_key).ok()


def test_a_signer_that_was_edited_is_named_and_written_again(locked, release):
    genuine = locked.lock.read_bytes()
    for signer, named in ((None, "no signer"), ({"identity": "a@b.test", "issuer": "c"}, "a@b")):
        edit_json(locked.lock, signer=signer)
        locked.queen("lock", "--check").fails(1, "signature.signer", f"the lock names {named}")
        locked.queen("lock", *release.signed).ok()
        assert locked.lock.read_bytes() == genuine


def test_check_says_that_a_pin_and_the_lock_disagree(locked):
    refused = locked.queen("lock", "--check", "--manifest-sha256", "0" * 64)
    refused.fails(1, "pin.mismatch", "the locked manifest", "Correct one of them")


def test_a_bundle_that_was_not_proved_stays_out_of_the_lock(app, release):
    release.sign("someone@example.test")
    app.queen("lock", *release.pinned, "--bundle", release.bundle).ok()
    assert "bundle_base64" not in app.lock.read_text()


def test_an_install_keeps_the_locks_signature_whatever_files_are_named(locked, release):
    bundle = release.bundle.read_bytes()
    release.sign("someone@example.test")
    locked.install("--manifest", release.manifest, "--bundle", release.bundle).ok()
    assert (locked.folder() / BUNDLE).read_bytes() == bundle


def test_a_dry_run_under_a_lock_knows_the_engines_digest(locked, release):
    planned = locked.install(*release.signed, "--dry-run", "--json").ok().json
    assert planned["binary_sha256"] == sha256(release.binary)


def test_a_colleague_who_may_write_in_the_app_locks_it_as_themselves(app, release):
    needs.commands_for_other_users()
    app.path.chmod(0o777)
    app.queen("lock", *release.pinned, user=needs.WORKER).ok()
    assert app.lock.stat().st_uid == needs.WORKER


def test_root_writes_the_lock_as_the_owner_of_the_app(app, release):
    needs.root()
    chown_tree(app.path, needs.WORKER)
    app.queen("lock", *release.pinned).ok()
    assert app.lock.stat().st_uid == needs.WORKER


def test_an_unchanged_install_is_held_to_a_signer_that_the_lock_does_not_name(locked, release):
    locked.install(*release.signed).ok()
    named = ("--certificate-identity", "a@b.test")
    locked.install(*release.signed, *named).fails(65, "signature.signer", "a@b.test")
