import json

import pytest

from support.app import edit_json, flip_a_byte
from support.publisher import FOREIGN, NATIVE, TRIPLES, Key, header_only, identity, sha256


@pytest.fixture
def locked(app, release):
    app.queen("lock", *release.signed).ok()
    return app


def test_the_lock_holds_the_signer_and_every_digest_and_nothing_else(locked, release):
    assert json.loads(locked.lock.read_text()) == {
        "schema_version": 1,
        "version": "0.6.0",
        "manifest_sha256": release.pin,
        "signer": {"identity": identity(), "issuer": "https://token.actions.githubusercontent.com"},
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


def test_an_install_under_a_lock_needs_no_bundle(locked, release):
    release.bundle.unlink()
    assert locked.install(*release.signed, "--locked", "--json").ok().json["trusted_by"] == "lock"
    locked.launch().ok()
    locked.install(*release.signed, "--manifest-sha256", "0" * 64).fails(65, "pin.mismatch")
    locked.queen("lock", *release.signed).fails(65, "signature.missing")


def test_a_lock_vouches_for_its_own_key_only(app, release, work):
    key, other = Key(work / "key.pub"), Key(work / "other.pub")
    release.sign_with(key)
    app.queen("lock", *release.signed, "--key", key.path).ok()
    release.bundle.unlink()
    app.install(*release.signed, "--key", key.path).ok()
    app.install(*release.signed, "--key", other.path).fails(65, "signature.missing")
    app.queen("lock", "--check", "--key", key.path).ok()
    app.queen("lock", "--check", "--key", other.path).fails(1, "signature.signer")
    app.queen("verify").ok()
    app.queen("verify", "--key", key.path).fails(65, "signature.missing")


def test_a_release_that_was_replaced_is_neither_installed_nor_locked(locked, publisher):
    before, replaced = locked.lock.read_bytes(), publisher.release(tag="replaced")
    locked.install(*replaced.signed).fails(65, "pin.mismatch", locked.lock)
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


def test_with_nothing_else_to_go_by_the_lock_keeps_its_version(app, publisher):
    release = publisher.release("0.9.0")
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
    locked.write("composer.lock", composer_lock % "9.0.0")
    locked.queen("lock", "--check").fails(1, "settings.unknown_client")
    locked.queen("lock", "--check", "--supervisor-version", "0.6.0").ok()
    locked.pin_client("0.6.0")
    locked.queen("lock", "--check").ok()
    locked.write("composer.lock", composer_lock % "2.7.0")
    locked.queen("lock", "--check").fails(1, "settings.version_conflict", "0.9.0")
