"""The trust decision, called directly: bytes, a policy and a root go in, and nothing is touched."""

import json
import sys

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from queen_installer.trust import keyed, keyless  # noqa: F401 - loaded before files are watched
from queen_installer.trust.bundle import invalid, resaved_hint
from queen_installer.trust.decision import Evidence, trust
from queen_installer.trust.policy import Policy, TrustRoot
from queen_manifests.errors import Untrusted
from queen_manifests.lock import Lock
from queen_manifests.signer import Signer
from queen_manifests.wanted import Wanted
from support.forge import GITHUB_ISSUER, Forge
from support.publisher import Key, identity, sha256
from support.samples import LOCK

QUEEN, OTHER = (Signer.keyless(name, GITHUB_ISSUER) for name in (identity(), "a@b.test"))


def wanted(*digests, version="0.6.0"):
    return Wanted(version, "the test", None, {f"pin {n}": each for n, each in enumerate(digests)})


@pytest.fixture
def evidence(release):
    return Evidence("it", release.manifest.read_bytes(), release.bundle.read_bytes())


@pytest.fixture
def root(release):
    return TrustRoot("the root", release.forge.trusted_root())


def test_a_signature_decides_with_no_file_and_no_socket(evidence, root):
    policy, seen = Policy(wanted(), QUEEN, False), []
    trust(evidence, policy, root)
    watched = ["open", "socket.connect"]
    sys.addaudithook(lambda event, _: seen.append(event) if event in watched else None)
    release = trust(evidence, policy, root)
    watched.clear()
    assert (release.signature.signer, release.manifest.version, seen) == (QUEEN, "0.6.0", [])


def test_a_digest_decides_alone_and_proves_no_signer(evidence, release):
    policy = Policy(wanted(release.pin), QUEEN, False)
    assert trust(evidence._replace(bundle=b"junk"), policy, None).signature is None


def test_a_key_needs_no_root(evidence, work):
    key = Key(work / "key.pub")
    der = key.private.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    policy = Policy.of_key(wanted(), der)
    signed = evidence._replace(bundle=key.bundle(evidence.manifest))
    assert trust(signed, policy, None).signature.signer == policy.signer


def test_each_thing_that_is_spoiled_refuses(evidence, root, release):
    default, edited = (
        Policy(wanted(), QUEEN, False),
        evidence._replace(manifest=evidence.manifest + b" "),
    )
    for code, *given in (
        ("signature.missing", evidence._replace(bundle=None), default, root),
        (
            "signature.missing",
            evidence._replace(bundle=None),
            Policy(wanted(release.pin), QUEEN, True),
            root,
        ),
        ("signature.invalid", edited, default, root),
        ("signature.signer", evidence, Policy(wanted(), OTHER, False), root),
        ("signature.signer", evidence, Policy(wanted(release.pin), OTHER, True), root),
        ("signature.unknown_log", evidence, default, TrustRoot("other", Forge().trusted_root())),
        ("signature.trust_root", evidence, default, TrustRoot("junk", b"{}")),
        ("pin.mismatch", edited, Policy(wanted(release.pin), QUEEN, False), root),
        ("pin.mismatch", evidence, Policy(wanted(release.pin, "0" * 64), QUEEN, False), root),
        ("manifest.version", evidence, Policy(wanted(version="0.7.0"), QUEEN, False), root),
    ):
        with pytest.raises(Untrusted) as caught:
            trust(*given)
        assert caught.value.code == code
    with pytest.raises(ValueError, match="without a trust root"):
        trust(evidence, default, None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"{}\n", None),
        (b"[]\r\n", None),
        (b"\xef\xbb\xbf{}\n", "a byte-order mark"),
        (b"{}\r\n", "CRLF or CR line ends"),
        (b"{}", "added or missing white space at its start or end"),
    ],
)
def test_an_editor_is_blamed_for_no_more_than_it_did(data, cause):
    hint = resaved_hint(data, [sha256(b"{}\n")])
    assert hint.startswith(f"The manifest has {cause}, so") if cause else hint is None


def test_a_bundle_with_no_message_signature_still_gets_a_hint():
    assert "Do not use this copy" in invalid(b"{}", b"{}", "it fails").hint


def test_a_lock_vouches_for_its_own_signer_to_an_install_and_not_to_an_audit():
    lock = Lock.parse(json.dumps(LOCK | {"signer": Signer.keyed(sha256(b"key"))}).encode(), "it")
    wanted = Wanted("0.6.0", "it", lock, {"it": lock.manifest_sha256})
    policy = Policy.of_key(wanted, b"key")
    assert not policy.needs_signature
    assert policy.for_audit().needs_signature and Policy.of_key(wanted, b"other").needs_signature
    unpinned = policy._replace(wanted=Wanted("0.6.0", "it", None, {}))
    assert (unpinned.trusted_by, unpinned._replace(key_der=None).trusted_by) == ("key", "sigstore")
