"""Which Sigstore trust root to use, and how it is refreshed."""

from __future__ import annotations

from typing import NamedTuple

from queen_installer.fetch.location import Url
from queen_installer.trust.policy import Policy, TrustRoot
from queen_installer.trust.verifiers import loading_verifier
from queen_installer.trust_root.store import newest_root


class RootChoice(NamedTuple):
    """What the user said about the trust root. Nothing at all means Sigstore's own."""

    named: TrustRoot | None = None
    tuf_url: Url | None = None
    tuf_root: bytes | None = None

    def at_hand(self, policy: Policy) -> TrustRoot | None:
        """Return the root for the policy's signer, with no request. A key needs none."""
        if policy.key_der:
            return None
        with loading_verifier():
            return self.named or newest_root(self.tuf_root)
