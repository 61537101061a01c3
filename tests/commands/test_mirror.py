import json
import shutil

import pytest

from support.app import edit_json, flip_a_byte, snapshot
from support.publisher import BUNDLE, FOREIGN, MANIFEST, NATIVE, Key
from support.servers import status


@pytest.fixture
def copy(work):
    return work / "new/copy"


@pytest.fixture
def mirror(app, publisher, release, copy):
    base = ("--base-url", publisher.path / "v{version}")

    def mirror(*options, **how):
        return app.queen("mirror", copy, *([] if "--check" in options else base), *options, **how)

    return mirror


def test_a_copy_is_untouched_and_works_as_a_folder_and_behind_a_server(
    app, mirror, copy, release, serve
):
    base = mirror("--json", umask=0o077).ok().json["base_url"]
    copied = snapshot(copy / "v0.6.0")
    assert {n: v for n, v in copied.items() if not n.endswith(".sha256")} == snapshot(release.path)
    assert snapshot(copy.parent)["copy"][0] == snapshot(copy)["v0.6.0"][0] == 0o755
    app.run("sh", "-c", "sha256sum -c *.sha256", cwd=copy / "v0.6.0").ok()
    shutil.rmtree(release.path)
    app.install("--base-url", base).ok()
    app.install("--base-url", serve(copy).url + "/v{version}", "--force").ok()


def test_it_only_adds_and_fetches_no_archive_twice(app, mirror, copy, publisher, release):
    mirror("--target", NATIVE).ok()
    first = snapshot(copy)
    release.archive().unlink()
    release.sign()
    publisher.release("0.7.0")
    both = ("--supervisor-version", "0.6.0", "--supervisor-version", "0.7.0", "--json")
    assert mirror(*both).ok().json["changed"]
    assert snapshot(copy).items() > first.items()
    assert not mirror(*both).ok().json["changed"]
    checked = app.queen("mirror", copy, "--check", "--json").ok().json["releases"]
    assert [release["version"] for release in checked] == ["0.6.0", "0.7.0"]


def test_no_manifest_is_written_unless_all_it_needs_is_there(mirror, copy, release):
    flip_a_byte(release.archive(FOREIGN))
    mirror().fails(65, "archive.mismatch")
    assert not {MANIFEST, release.archive(FOREIGN).name} & set(snapshot(copy / "v0.6.0"))
    flip_a_byte(release.manifest)
    shutil.rmtree(copy)
    mirror().fails(65, "signature.invalid")
    assert not copy.exists()


@pytest.mark.parametrize(
    ("name", "kind"), [(MANIFEST, "manifest"), (BUNDLE, "signature"), (None, "archive")]
)
def test_a_file_that_differs_is_reported_and_never_replaced(mirror, copy, release, name, kind):
    mirror().ok()
    (copy / "v0.6.0" / (name or release.archive(FOREIGN).name)).write_text("{}")
    before = snapshot(copy)
    mirror().fails(65, f"{kind}.conflict")
    assert mirror("--check", "--json").code == 1
    assert snapshot(copy) == before


def test_check_wants_every_target_unless_named_and_the_apps_version(app, mirror, copy):
    mirror("--check").fails(1, "unavailable.release")
    mirror("--target", NATIVE).ok()
    mirror("--check").fails(1, "unavailable.asset", "--target")
    mirror("--check", "--target", NATIVE).ok()
    app.pin_client("0.8.1")
    result = mirror("--check", "--target", NATIVE, "--json").fails(
        1, "unavailable.release", "v0.8.1"
    )
    assert len(result.json["problems"]) == len(result.json["releases"]) == 1


def test_under_a_pins_lock_the_bundle_is_still_copied_for_others(
    app, mirror, copy, release, new_app
):
    app.queen("lock", *release.pinned).ok()
    mirror().ok()
    new_app("other").install("--base-url", copy / "v0.6.0").ok()
    shutil.rmtree(copy)
    good = release.bundle.read_text()
    for junk in (
        "<html>",
        '{"error": "maintenance"}',
        release.forge.sign(b"other", "a@b.test").decode(),
    ):
        release.bundle.write_text(junk)
        assert "gets no signature" in mirror().ok().err
    release.bundle.unlink()
    mirror().ok()
    mirror("--check").ok()
    release.bundle.write_text(good)
    assert mirror("--json").ok().json["releases"][0]["added"] == [BUNDLE]
    (copy / "v0.6.0" / BUNDLE).write_text(junk)
    mirror().fails(65, "signature.conflict")
    mirror("--check").fails(1, "signature.malformed")


def test_the_apps_lock_and_dotenv_pin_speak_only_of_its_own_version(
    app, mirror, release, publisher
):
    app.queen("lock", *release.signed).ok()
    app.write(".env", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={release.pin}\n")
    publisher.release("0.7.0")
    newer = ("--supervisor-version", "0.7.0", "--json")
    assert mirror(*newer).ok().json["releases"][0]["trusted_by"] == "sigstore"
    mirror(*newer, "--manifest-sha256", release.pin).fails(65, "pin.mismatch")
    mirror().ok()
    mirror("--check", "--manifest-sha256", release.pin).ok()
    app.write(".env", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={'0' * 64}\n")
    mirror().fails(65, "pin.mismatch")


def test_a_checksum_file_that_differs_and_a_linked_folder_are_refused(mirror, copy, work):
    mirror().ok()
    (copy / "v0.6.0" / f"{MANIFEST}.sha256").write_text("junk")
    mirror().fails(65, "archive.conflict")
    shutil.rmtree(copy / "v0.6.0")
    (work / "elsewhere").mkdir()
    (copy / "v0.6.0").symlink_to(work / "elsewhere")
    assert mirror().code == 73 and snapshot(work / "elsewhere") == {}


def test_outside_an_app_check_wants_only_what_the_copy_holds(app, mirror, publisher):
    publisher.release("0.8.1")
    mirror("--supervisor-version", "0.8.1").ok()
    mirror("--check").fails(1, "unavailable.release", "v0.6.0")
    mirror("--check", cwd="/").ok()


def test_a_verdict_names_a_trust_root_that_is_not_sigstores(app, mirror, publisher, release):
    named = f"according to the trust root {publisher.trusted_root}"
    assert named in mirror().ok().out and named in mirror("--check").ok().out
    app.queen("lock", *release.signed).ok()
    (checked,) = mirror("--check", "--json").ok().json["releases"]
    assert checked["trust_root"] == str(publisher.trusted_root)
    assert "trust root" not in mirror().ok().out  # The lock decided.


def test_a_bundle_need_not_state_its_digest(mirror, release, work):
    release.sign_with(Key(work / "key.pub"))
    assert mirror("--manifest-sha256", release.pin, "--json").ok().json["releases"][0]["has_bundle"]


def test_a_kept_bundle_must_be_by_the_signer_though_it_is_about_the_manifest(mirror, copy, release):
    mirror().ok()
    kept = copy / "v0.6.0" / BUNDLE
    kept.write_bytes(release.forge.sign(release.manifest.read_bytes(), "a@b.test"))
    mirror().fails(65, "signature.conflict")


def test_under_a_pin_only_a_bundle_that_is_absent_or_barred_is_left_out(app, copy, release, server):
    words = ("mirror", copy, "--base-url", server.url, "--manifest-sha256", release.pin)
    server.on(BUNDLE, status(400), times=1)
    app.queen(*words).fails(69, "unavailable.http")
    server.on(BUNDLE, status(403))
    assert "gets no signature" in app.queen(*words).ok().err


def test_check_under_a_lock_proves_the_copys_own_bundle_or_says_that_it_did_not(
    app, mirror, copy, release
):
    app.queen("lock", *release.signed).ok()
    mirror().ok()
    assert mirror("--check").ok().out.splitlines()[0].endswith("verified")
    unknown = mirror("--check", env={"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}).ok().out
    assert "not proved" in unknown and "verified" not in unknown
    bundle = copy / "v0.6.0" / BUNDLE
    edit_json(
        bundle,
        messageSignature=json.loads(bundle.read_text())["messageSignature"] | {"signature": "AAAA"},
    )
    mirror("--check").fails(1, "signature.invalid")
    bundle.write_bytes(release.forge.sign(release.manifest.read_bytes(), "a@b.test"))
    mirror("--check").fails(1, "signature.signer")
    bundle.unlink()
    (checked,) = mirror("--check", "--json").ok().json["releases"]
    assert "no signature" in checked["signer_not_proved"]
