"""What keyless and keyed bundles have in common."""

from __future__ import annotations

import codecs
from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from queen_host.files import sha256
from queen_manifests import documents, limits
from queen_manifests.errors import BadSignature, QueenError
from queen_manifests.signer import Signer
from queen_manifests.values import Sha256

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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
    trust_root: str | None = None  # Its name, unless it is Sigstore's own.

    def __str__(self) -> str:
        """Whoever makes a trust root can sign under any name, so a verdict must give both."""
        root = f", according to the trust root {self.trust_root}" if self.trust_root else ""
        return f"{self.signer}{root}"


def load_bundle(bundle: bytes) -> documents.Document:
    try:
        document = documents.load(bundle, limits.BUNDLE)
    except ValueError as error:
        raise malformed(str(error)) from None
    if "base64Signature" in document:
        raise BadSignature(
            "signature.legacy",
            "the bundle is in cosign's legacy format, which has no transparency log proof",
            "Have it signed again with cosign 3, or with cosign 2 and --new-bundle-format. Or "
            "pin the manifest with --manifest-sha256.",
        )
    return document


def require_about(bundle: bytes, manifest_sha256: Sha256) -> None:
    """Refuse what is plainly no bundle of this manifest. This verifies nothing."""
    if not isinstance(load_bundle(bundle).get("messageSignature"), dict):
        raise malformed("it has no message signature")
    if _stated_digests(bundle) not in ([], [manifest_sha256]):
        raise malformed("it is about another file")


def _stated_digests(bundle: bytes) -> list[str]:
    """Return the digest of what the bundle says that it signs, if it says."""
    message = load_bundle(bundle).get("messageSignature")
    stated = message.get("messageDigest") if isinstance(message, dict) else None
    if not isinstance(stated, dict):
        return []
    with suppress(ValueError):
        return [b64decode(documents.field(stated, "digest", str)).hex()]
    return [""]


def is_keyed(document: documents.Document) -> bool:
    material = document.get("verificationMaterial")
    return isinstance(material, dict) and "publicKey" in material


def malformed(reason: str) -> QueenError:
    message = f"the bundle is not a Sigstore bundle: {reason}"
    return BadSignature("signature.malformed", message, "Fetch the release's bundle again.")


def invalid(data: bytes, bundle: bytes, reason: str) -> QueenError:
    return BadSignature(
        "signature.invalid",
        f"the manifest's signature is not valid: {reason}",
        resaved_hint(data, _stated_digests(bundle))
        or "Do not use this copy. Fetch the manifest and its bundle again.",
    )


def resaved_hint(data: bytes, expected: Collection[str]) -> str | None:
    """Blame an editor only if undoing its work gives the digest. This only explains a failure."""
    causes = []
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            causes.append("a byte-order mark")
            data = data.decode(encoding, "replace").encode()
    if b"\r" in data:
        causes.append("CRLF or CR line ends")
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if sha256(data) not in expected:
        causes.append("added or missing white space at its start or end")
        if not {sha256(data.strip() + end) for end in (b"\n", b"")} & set(expected):
            return None
    if not causes:
        return None
    return (
        f"The manifest has {' and '.join(causes)}, so an editor or git changed it. Copy it again."
    )
