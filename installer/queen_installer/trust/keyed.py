"""Check a bundle made by `cosign sign-blob --key`, which sigstore-python does not take."""

from base64 import b64decode

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_der_public_key

from queen_host.files import sha256
from queen_installer.trust.bundle import Signature, invalid, is_keyed, load_bundle, malformed
from queen_manifests.documents import as_object, field, text
from queen_manifests.errors import BadSignature, WrongSigner
from queen_manifests.signer import Signer


def verify_keyed(data: bytes, bundle: bytes, key_der: bytes) -> Signature:
    """The key alone decides. A log entry in the bundle is neither checked nor reported."""
    key = _load_key(key_der)
    signer = Signer.keyed(sha256(key_der))
    document = load_bundle(bundle)
    try:
        if not field(document, "mediaType", str).startswith("application/vnd.dev.sigstore.bundle"):
            raise ValueError("its mediaType names another format")
        message = as_object(document.get("messageSignature"), '"messageSignature"')
        signature = text(message, "signature", lambda value: b64decode(value, validate=True))
    except ValueError as error:
        raise malformed(str(error)) from None
    if not is_keyed(document):
        raise WrongSigner(
            "signature.signer",
            "the bundle is signed with a Sigstore certificate, not with a key",
            "Leave out --key, and name the signer with --certificate-identity if it is not Queen.",
        )
    try:
        key.verify(signature, data, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        raise invalid(data, bundle, f"these bytes were not signed by {signer}") from None
    return Signature(bundle, signer)


def _load_key(der: bytes) -> ec.EllipticCurvePublicKey:
    try:
        key = load_der_public_key(der)
        if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
            return key
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise BadSignature(
        "signature.key",
        "the key cannot have made this signature: it is not an ECDSA P-256 public key",
        "Give --key the public half of the signing key, such as cosign.pub.",
    )
