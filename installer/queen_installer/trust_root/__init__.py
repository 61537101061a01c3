"""Which Sigstore trust root to use, and how it is refreshed."""

from __future__ import annotations

from typing import NamedTuple

from queen_host.files import sha256
from queen_installer.fetch.location import Url
from queen_installer.trust.policy import Policy, TrustRoot
from queen_manifests.receipt import Receipt
from queen_manifests.values import Sha256


class RootChoice(NamedTuple):
    """What the user said about the trust root. Nothing at all means Sigstore's own."""

    named: TrustRoot | None = None
    tuf_url: Url | None = None
    tuf_root: bytes | None = None

    @property
    def sha256(self) -> Sha256 | None:
        data = self.named.data if self.named else self.tuf_root
        return None if data is None else sha256(data)

    def at_hand(self, policy: Policy) -> TrustRoot | None:
        """Return the root for the policy's signer, with no request. A key needs none."""
        if policy.key_der:
            return None
        from queen_installer.trust_root.store import newest_root  # An install by a lock needs none.

        return self.named or newest_root(self.tuf_root)


def is_signer_of(policy: Policy, roots: RootChoice, receipt: Receipt) -> bool:
    """Was this installation's signature checked for today's signer, under today's root?"""
    return receipt.signer == policy.signer and receipt.trust_root_sha256 == roots.sha256
