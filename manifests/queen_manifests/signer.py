"""Who signed a manifest, as the receipt and the lock record it."""

from __future__ import annotations

from queen_manifests.documents import Document, as_object, field, text
from queen_manifests.values import Sha256


class Signer(dict[str, str]):
    """Either a Sigstore identity with its issuer, or a public key's fingerprint."""

    @classmethod
    def keyless(cls, identity: str, issuer: str) -> Signer:
        # sigstore skips the issuer check when it is given an empty issuer.
        if not identity or not issuer:
            raise ValueError("a signer's identity and issuer cannot be empty")
        return cls(identity=identity, issuer=issuer)

    @classmethod
    def keyed(cls, key_sha256: Sha256) -> Signer:
        return cls(key_sha256=key_sha256)

    @classmethod
    def recorded_in(cls, document: Document) -> Signer | None:
        if document.get("signer") is None:
            return None
        signer = as_object(document["signer"], '"signer"')
        if "key_sha256" in signer:
            return cls.keyed(text(signer, "key_sha256", Sha256))
        return cls.keyless(field(signer, "identity", str), field(signer, "issuer", str))

    def __str__(self) -> str:
        if "key_sha256" in self:
            return f"the key with SHA-256 {self['key_sha256']}"
        return f"{self['identity']} (issuer {self['issuer']})"
