"""Nothing is installed unless its manifest meets today's demand."""

import json
import os
import sys

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from support import needs
from support.app import edit_json, flip_a_byte, snapshot
from support.forge import Forge
from support.needs import PROJECT
from support.publisher import Key, identity
from support.samples import with_value

VECTORS = PROJECT.parent / "shared/sigstore-vectors"


@pytest.fixture
def key(work):
    return Key(work / "cosign.pub")


def from_another_sigstore(release):
    release.forge = Forge()
    release.sign()


def edit_bundle(*path, value):
    def spoil(release):
        document = with_value(json.loads(release.bundle.read_text()), path, value)
        release.bundle.write_text(json.dumps(document))

    return spoil


ENTRY = ("verificationMaterial", "tlogEntries", 0)
SPOILED = {
    "unsigned": (lambda r: r.bundle.unlink(), "signature.missing"),
    "edited": (lambda r: flip_a_byte(r.manifest), "signature.invalid"),
    "cut": (lambda r: os.truncate(r.manifest, 100), "signature.invalid"),
    "big manifest": (lambda r: r.publish(b" " * 65537), "manifest.too_large"),
    "signed junk": (lambda r: r.publish(b"<html>"), "manifest.malformed"),
    "other signer": (lambda r: r.sign("https://github.com/a/b/c.yml@refs/x"), "signature.signer"),
    "other tag": (lambda r: r.sign(identity("0.5.0")), "signature.signer"),
    "other issuer": (lambda r: r.sign(issuer="https://issuer.test"), "signature.signer"),
    "other sigstore": (from_another_sigstore, "signature.unknown_log"),
    "cut bundle": (lambda r: os.truncate(r.bundle, 500), "signature.malformed"),
    "empty bundle": (lambda r: r.bundle.write_text("{}"), "signature.malformed"),
    "big bundle": (lambda r: os.truncate(r.bundle, 2**20 + 1), "signature.too_large"),
    "legacy": (lambda r: r.bundle.write_text('{"base64Signature": ""}'), "signature.legacy"),
    "no log entry": (edit_bundle(*ENTRY[:2], value=[]), "signature.malformed"),
    "bad proof": (
        edit_bundle(*ENTRY, "inclusionProof", "hashes", value=["A" * 43 + "="]),
        "signature.invalid",
    ),
    "bad time": (edit_bundle(*ENTRY, "integratedTime", value="9" * 18), "signature.invalid"),
    "escapes": (edit_bundle("mediaType", value="\x1b[2J"), "signature.malformed"),
    "edited archive": (lambda r: flip_a_byte(r.archive()), "archive.mismatch"),
    "cut archive": (lambda r: os.truncate(r.archive(), 1000), "archive.mismatch"),
    "big archive": (lambda r: os.truncate(r.archive(), 256 * 2**20 + 1), "archive.too_large"),
}


@pytest.mark.parametrize(("spoil", "code"), SPOILED.values(), ids=SPOILED)
def test_a_spoiled_release_is_refused_and_the_old_installation_stays(
    installed, release, spoil, code
):
    before = snapshot(installed.tree)
    spoil(release)
    error = installed.install(*release.signed, "--force").fails(65, code).err
    assert len(error.splitlines()) == 2 and "\x1b" not in error
    assert snapshot(installed.tree) == before


def test_an_unknown_log_names_trust_update_and_installed_engines_still_start(installed, release):
    shipped = {"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    result = installed.install(*release.signed, env=shipped)
    result.fails(65, "signature.unknown_log", "came with this tool", "queen trust-update")
    installed.launch().ok()


def test_a_trust_root_beside_the_release_is_never_used(app, release, publisher):
    (release.path / "trusted_root.json").write_bytes(publisher.trusted_root.read_bytes())
    env = {"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    app.install(*release.signed, env=env, cwd=app.path).fails(65, "signature.unknown_log")


def test_a_blank_issuer_is_queens_not_anyones(app, release):
    release.sign(issuer="https://issuer.test")
    app.install(*release.signed, "--certificate-oidc-issuer", "").fails(78, "settings.invalid")
    blank = {"QUEEN_SUPERVISOR_CERTIFICATE_OIDC_ISSUER": " "}
    app.install(*release.signed, env=blank).fails(65, "signature.signer", "issuer.test")


def test_a_genuine_manifest_of_another_version_is_refused(app, publisher):
    old = publisher.release("0.5.0")
    app.install(*old.pinned).fails(65, "manifest.version", "0.5.0", "0.6.0")


def test_a_pin_needs_no_bundle_and_is_checked_before_parsing(app, release):
    release.bundle.unlink()
    assert app.install(*release.pinned, "--json").ok().json["trusted_by"] == "pin"
    pinned = release.pinned
    release.manifest.write_text("not JSON")
    app.install(*pinned, "--force").fails(65, "pin.mismatch", "--manifest-sha256")


@pytest.mark.parametrize(
    ("resave", "cause"),
    [
        (lambda data: b"\xef\xbb\xbf" + data, "byte-order mark"),
        (lambda data: data.decode().encode("utf-16"), "byte-order mark"),
        (lambda data: data.replace(b"\n", b"\r\n"), "CRLF"),
        (lambda data: data + b"\n", "white space"),
        (lambda data: b"\n" + data, "white space"),
        (lambda data: data.replace(b"c0de", b"c0da"), "Do not use this copy"),
        (lambda data: data.replace(b"c0de", b"c0da").strip(), "Do not use this copy"),
        (
            lambda data: data.replace(b"c0de", b"c0da").replace(b"\n", b"\r\n"),
            "Do not use this copy",
        ),
        (lambda data: data.strip(), "white space"),
        (lambda data: data[:50], "Do not use this copy"),
    ],
)
def test_a_resaved_manifest_is_never_normalised_but_the_cause_is_named(app, release, resave, cause):
    pinned = release.pinned
    release.manifest.write_bytes(resave(release.manifest.read_bytes()))
    app.install(*pinned).fails(65, "pin.mismatch", cause)
    app.install(*release.signed).fails(65, "signature.invalid", cause)
    if "copy" not in cause:
        app.install(*release.pinned).ok()


def test_a_key(app, release, key, work):
    with_key = (*release.signed, "--key", key.path)
    app.install(*with_key).fails(65, "signature.signer", "not with a key")
    release.sign_with(Key(work / "other.pub"))
    app.install(*with_key).fails(65, "signature.invalid")
    release.sign_with(key)
    app.install(*release.signed).fails(65, "signature.signer", "--key")
    assert app.install(*with_key, "--json").ok().json["trusted_by"] == "key"
    key.path.write_bytes(b"\xef\xbb\xbf" + key.path.read_bytes().replace(b"\n", b"\r\n"))
    no_root = {"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    assert not app.install(*with_key, "--json", env=no_root).ok().json["changed"]
    app.install(*release.signed, "--key", work / "other.pub").fails(65, "signature.invalid")
    flip_a_byte(release.manifest)
    app.install(*with_key, "--force").fails(65, "signature.invalid")


@pytest.mark.parametrize(
    "change",
    [
        {"mediaType": "text/plain"},
        {"messageSignature": None},
        {"messageSignature": {"signature": "!"}},
    ],
)
def test_a_malformed_keyed_bundle(app, release, key, change):
    release.sign_with(key)
    edit_json(release.bundle, **change)
    app.install(*release.signed, "--key", key.path).fails(65, "signature.malformed")


def test_keys_that_are_refused(app, release, key, work):
    pem = key.path.read_text()
    p384 = Key(work / "p384.pub", ec.SECP384R1)
    release.sign_with(p384)
    edwards = ed25519.Ed25519PrivateKey.generate().public_key()
    edwards = app.write(
        "ed.pub", edwards.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    )
    for path in (p384.path, edwards, app.write("junk.pub", pem.replace("MFkw", "AAAA"))):
        app.install(*release.signed, "--key", path).fails(65, "signature.key")
    app.install(*release.signed, "--key", work / "absent").fails(78, "settings.invalid")
    hollow = "-----BEGIN PUBLIC KEY-----\n-----END PUBLIC KEY-----\n"
    for text in ("", hollow, pem * 2, pem.replace("==", ""), pem + " " * 65536):
        app.install(*release.signed, "--key", app.write("k", text)).fails(78, "settings.invalid")
    for option in ("--certificate-identity", "--certificate-oidc-issuer"):
        app.install("--key", key.path, option, "x").fails(78, "settings.invalid", "combined")


@pytest.mark.parametrize("option", ["--key", "--certificate-identity", "--certificate-oidc-issuer"])
def test_a_pin_does_not_silence_a_signer_that_was_named(installed, release, key, option):
    signer = key.path if option == "--key" else "https://example.test"
    installed.install(*release.pinned, option, signer).fails(65, "signature.signer")


def test_a_second_run_is_held_to_todays_demand(app, release, publisher, work):
    def changed(*options):
        return app.install(*options, "--json").ok().json["changed"]

    assert changed(*release.pinned)
    assert not {"signer", "bundle_sha256"} & set(json.loads(app.receipt.read_text()))
    assert changed(*release.signed), "a pin never proved the signer"
    assert not changed(*release.signed)
    assert not changed(*release.pinned)
    (app.tree / "0.6.0/.scratch-left").mkdir()
    assert not changed(*release.pinned, "--dry-run")
    app.install(*release.signed, "--manifest-sha256", "0" * 64).fails(65, "pin.mismatch")
    app.install(*release.signed, "--certificate-identity", "a@b.test").fails(65, "signature.signer")
    other_root = app.write("other_root.json", Forge().trusted_root())
    app.install(*release.signed, "--trusted-root", other_root).fails(65, "signature.unknown_log")
    assert changed(*publisher.release(tag="rebuilt").pinned)
    assert app.launch("--tag").out == "rebuilt\n"


def test_ones_own_keyless_identity(app, release):
    release.sign("https://git.test/engine@v0.6.0", "https://issuer.test")
    env = {
        "QUEEN_SUPERVISOR_CERTIFICATE_IDENTITY": "https://git.test/engine@v{version}",
        "QUEEN_SUPERVISOR_CERTIFICATE_OIDC_ISSUER": "https://issuer.test",
    }
    app.install(*release.signed, env=env).ok()


@pytest.mark.parametrize(
    "case", sorted(VECTORS.glob("*/case.json")) or [None], ids=lambda c: c and c.parent.name
)
def test_public_sigstore_vectors(app, case):
    """No vector signs a manifest, so one whose signature holds fails at the next step."""
    if case is None:
        pytest.skip(f"needs the public Sigstore vectors in {VECTORS}")
    facts, folder = json.loads(case.read_text()), case.parent
    options = ["--manifest", folder / "artifact", "--bundle", folder / "bundle.json", "--json"]
    if (folder / "key.pub").exists():
        options += ["--key", folder / "key.pub"]
    else:
        options += ["--certificate-identity", facts["identity"]]
        options += ["--certificate-oidc-issuer", facts["issuer"]]
    root = folder / "trusted_root.json"
    result = app.install(
        *options, env={"QUEEN_SUPERVISOR_TRUSTED_ROOT": root if root.exists() else None}
    )
    expected = "manifest.malformed" if facts["expect"] == "accept" else "signature."
    assert result.code == 65 and result.json["error"]["code"].startswith(expected), result.err
    assert ("legacy" in result.err) == (facts["kind"] == "legacy-cosign")


def test_a_key_or_a_trust_root_may_be_a_pipe(app, publisher, key, work):
    versions = []
    for version in ("0.6.0", "0.7.0"):
        publisher.release(version).sign_with(key)
        versions += ["--supervisor-version", version]
    base = ("--base-url", publisher.path / "v{version}")
    piped = ["sh", "-c", f'cat {key.path} | "$@"', "sh"]
    app.queen("mirror", "copy", *base, *versions, "--key", "/dev/stdin", wrap=piped).ok()
    piped[2] = f'cat {publisher.trusted_root} | "$@"'
    app.install(*publisher.release().signed, "--trusted-root", "/dev/stdin", wrap=piped).ok()
    app.install(*base, "--trusted-root", work / "absent").fails(78, "settings.invalid", "No such")


def test_an_issuer_that_was_named_beside_a_pin_can_also_hold(app, release):
    release.sign(issuer="https://issuer.test")
    app.install(*release.pinned, "--certificate-oidc-issuer", "https://issuer.test").ok()
    assert json.loads(app.receipt.read_text())["signer"]["issuer"] == "https://issuer.test"


@pytest.mark.parametrize(
    ("part", "lacking"),
    [
        ("tlogs", "the signature's log"),
        ("ctlogs", "the certificate's log"),
        ("certificateAuthorities", "the certificate's authority"),
    ],
)
def test_a_key_that_the_trust_root_lacks_is_not_called_tampering(
    app, release, publisher, part, lacking
):
    edit_json(publisher.trusted_root, **{part: json.loads(Forge().trusted_root())[part]})
    app.install(*release.signed).fails(65, "signature.unknown_log", lacking, "queen trust-update")


def test_a_clock_that_is_a_year_behind_is_named_and_one_ahead_does_no_harm(app, release):
    faketime = needs.program("faketime")
    app.install(*release.signed, wrap=[faketime, "1 year ago"]).fails(
        65, "signature.clock", "clock"
    )
    app.install(*release.signed, "--dry-run", wrap=[faketime, "1 year"]).ok()


def test_a_version_and_a_pin_may_be_typed_as_github_shows_them(app, release):
    typed = ("--supervisor-version", "v0.6.0", "--manifest-sha256", f"sha256:{release.pin}")
    assert app.install(*release.signed, *typed, "--json").ok().json["trusted_by"] == "pin"
    app.queen("mirror", "copy", *release.signed, *typed).ok()


def test_the_hint_for_a_legacy_bundle_names_cosigns_option(app, release, key):
    release.bundle.write_text('{"base64Signature": ""}')
    result = app.install(*release.signed, "--key", key.path)
    result.fails(65, "signature.legacy", "--new-bundle-format")


def test_the_expected_signer_is_printed_whole(app, release, work):
    release.sign_with(Key(work / "key.pub"))
    assert identity() in app.install(*release.signed).err


def test_without_sigstores_library_the_full_tool_says_so_and_a_key_still_works(app, release, key):
    start = "import sys; sys.modules['sigstore'] = None\n"
    start += "from queen_installer.cli.main import main; main()"
    install = (sys.executable, "-c", start, "supervisor-install", "--base-url")
    app.env["QUEEN_SUPERVISOR_TRUSTED_ROOT"] = None
    refused = app.run(*install, "absent")  # Before it looks for the release.
    refused.fails(69, "unavailable.verifier", "sigstore", "Install this tool again")
    release.sign_with(key)
    app.run(*install, release.path, "--key", key.path).ok()
