"""A bundle as `cosign sign-blob --key` writes it when it uses no transparency log."""

from base64 import b64encode

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from queen_host.files import sha256
from queen_manifests import documents
from queen_manifests.errors import SettingsError

PASSWORD_VARIABLE = "QUEEN_RELEASE_KEY_PASSWORD"


def load_key(pem: bytes, password: bytes | None) -> ec.EllipticCurvePrivateKey:
    if b"ENCRYPTED SIGSTORE PRIVATE KEY" in pem or b"ENCRYPTED COSIGN PRIVATE KEY" in pem:
        raise SettingsError(
            "settings.invalid",
            "the key is in cosign's own encrypted format",
            "Sign with `cosign sign-blob --key`. The installer takes its bundle too.",
        )
    try:
        key = serialization.load_pem_private_key(pem, password if b"ENCRYPTED" in pem else None)
        if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1):
            return key
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise SettingsError(
        "settings.invalid",
        "the key is not a P-256 private key in PEM, or its password is missing or wrong",
        f"An encrypted key takes its password from {PASSWORD_VARIABLE}.",
    )


def bundle_for(data: bytes, key: ec.EllipticCurvePrivateKey) -> bytes:
    public = key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return documents.dump(
        {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"publicKey": {"hint": _digest(public)}},
            "messageSignature": {
                "messageDigest": {"algorithm": "SHA2_256", "digest": _digest(data)},
                "signature": b64encode(key.sign(data, ec.ECDSA(hashes.SHA256()))).decode(),
            },
        }
    )


def new_key_pair() -> tuple[bytes, bytes]:
    """Return a private and a public key in PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    pem = serialization.Encoding.PEM
    return (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo),
    )


def _digest(data: bytes) -> str:
    return b64encode(bytes.fromhex(sha256(data))).decode()
