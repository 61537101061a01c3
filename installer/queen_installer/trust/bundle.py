"""What keyless and keyed bundles have in common."""

from __future__ import annotations

import codecs
from base64 import b64encode
from typing import NamedTuple

from queen_manifests import documents, limits
from queen_manifests.errors import BadSignature, QueenError
from queen_manifests.signer import Signer
from queen_manifests.values import Sha256


class LogEntry(NamedTuple):
    log_id: str
    log_index: int
    integrated_time: int | None


class Signature(NamedTuple):
    """A signature that held, with what it proves."""

    bundle: bytes
    signer: Signer
    log_entry: LogEntry | None = None
    certificate_commit: str | None = None


def load_bundle(bundle: bytes) -> documents.Document:
    try:
        document = documents.load(bundle, limits.BUNDLE)
    except ValueError as error:
        raise malformed(str(error)) from None
    if "base64Signature" in document:
        raise BadSignature(
            "signature.legacy",
            "the bundle is in cosign's legacy format, which has no log proof",
            "Have it signed again with cosign 3, or pin the manifest with --manifest-sha256.",
        )
    return document


def require_about(bundle: bytes, manifest_sha256: Sha256) -> None:
    """Refuse what is plainly no bundle of this manifest. This verifies nothing."""
    message = load_bundle(bundle).get("messageSignature")
    if not isinstance(message, dict):
        raise malformed("it has no message signature")
    digest = b64encode(bytes.fromhex(manifest_sha256)).decode()
    if isinstance(stated := message.get("messageDigest"), dict) and stated.get("digest") != digest:
        raise malformed("it is about another file")


def is_keyed(document: documents.Document) -> bool:
    material = document.get("verificationMaterial")
    return isinstance(material, dict) and "publicKey" in material


def malformed(reason: str) -> QueenError:
    message = f"the bundle is not a Sigstore bundle: {reason}"
    return BadSignature("signature.malformed", message, "Fetch the release's bundle again.")


def invalid(data: bytes, reason: str) -> QueenError:
    return BadSignature(
        "signature.invalid",
        f"the manifest's signature does not hold: {reason}",
        resaved_hint(data) or "Do not use this copy. Fetch the manifest and its bundle again.",
    )


def resaved_hint(data: bytes) -> str | None:
    """Name the likely cause of a mismatch. The bytes themselves are never normalised."""
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        cause = "a byte-order mark"
    elif b"\r" in data:
        cause = "CRLF or CR line ends"
    elif data.rstrip().endswith(b"}") and not (data.startswith(b"{") and data.endswith(b"}\n")):
        cause = "added or missing white space at its start or end"
    else:
        return None
    return f"The manifest has {cause}, so an editor or git may have changed it. Copy it again."
