"""What today's settings demand of a manifest."""

from __future__ import annotations

from typing import NamedTuple

from queen_host.files import sha256
from queen_manifests.signer import Signer
from queen_manifests.wanted import Wanted


class TrustRoot(NamedTuple):
    """The keys of a Sigstore's logs and certificate authorities."""

    name: str
    data: bytes
    is_sigstores: bool = False  # It came with this tool, or by TUF from one that did.


class Policy(NamedTuple):
    """Always demands something: a digest, a signature, or both."""

    wanted: Wanted
    signer: Signer
    is_named: bool  # by the user. Otherwise the signer is Queen.
    key_der: bytes | None = None
    believes_lock: bool = True

    @classmethod
    def of_key(cls, wanted: Wanted, key_der: bytes) -> Policy:
        return cls(wanted, Signer.keyed(sha256(key_der)), True, key_der)

    def for_audit(self) -> Policy:
        """An audit does not take the lock's word for who signed."""
        return self._replace(believes_lock=False)

    @property
    def needs_signature(self) -> bool:
        """A digest stands in for Queen's signature.

        It does not silence a signer that the user named, unless it is a lock that was made by
        checking that very signer.
        """
        lock = self.wanted.lock
        vouched = self.believes_lock and lock is not None and lock.signer == self.signer
        return not self.wanted.digests or (self.is_named and not vouched)

    @property
    def trusted_by(self) -> str:
        if self.wanted.digests:
            return "lock" if self.wanted.lock else "pin"
        return "key" if self.key_der else "sigstore"
