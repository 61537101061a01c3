"""What today's settings demand of a manifest."""

from __future__ import annotations

import binascii
import os
import re

from queen_app.settings import Setting, Settings
from queen_app.version import Wanted, lock_path
from queen_host.files import sha256
from queen_installer.fetch.reader import read_named_file
from queen_manifests import limits
from queen_manifests.errors import SettingsError
from queen_manifests.lock import Lock
from queen_manifests.manifest import QUEEN_IDENTITY, QUEEN_ISSUER
from queen_manifests.receipt import Receipt
from queen_manifests.signer import Signer
from queen_manifests.values import Sha256


class Policy:
    """Always demands something: a digest, a signature, or both."""

    def __init__(self, settings: Settings, wanted: Wanted, *, audit: bool = False) -> None:
        """An `audit` does not take the lock's word for who signed."""
        self.wanted = wanted
        key = settings.get("key")
        identity = settings.get("certificate_identity")
        issuer = settings.get("certificate_oidc_issuer")
        if key and (other := identity or issuer):
            raise key.invalid(f"it cannot be combined with {other.origin}", "Give one signer.")

        self.key_der = _public_key_der(key) if key else None
        self.root_sha256: Sha256 | None = None
        if self.key_der:
            self.signer = Signer.keyed(sha256(self.key_der))
        else:
            name = identity.value if identity else QUEEN_IDENTITY
            self.signer = Signer.keyless(
                name.replace("{version}", wanted.version), issuer.value if issuer else QUEEN_ISSUER
            )

        # A digest stands in for the default signer. It does not silence one that the user named,
        # unless it is a lock that was made by checking that very signer.
        vouched = not audit and wanted.lock is not None and wanted.lock.signer == self.signer
        named = bool(key or identity or issuer)
        self.needs_signature = not wanted.digests or (named and not vouched)

        anchor = settings.get("trusted_root") or settings.get("tuf_root")
        if anchor and not key:
            if os.path.exists(anchor.value) and not os.path.isfile(anchor.value):
                raise anchor.invalid("it must be a regular file, because sigstore reads it again")
            self.root_sha256 = sha256(read_named_file(anchor, limits.TRUST_ROOT))

    @property
    def trusted_by(self) -> str:
        if self.wanted.digests:
            return "lock" if self.wanted.lock else "pin"
        return "key" if self.key_der else "sigstore"

    def is_signer_of(self, receipt: Receipt) -> bool:
        """Was this installation's signature checked for today's signer, under today's root?"""
        return receipt.signer == self.signer and receipt.trust_root_sha256 == self.root_sha256


def _public_key_der(setting: Setting) -> bytes:
    """Take the PEM apart here, so that an unchanged install need not load cryptography."""
    pem = read_named_file(setting, limits.KEY)
    found = re.findall(rb"-----BEGIN PUBLIC KEY-----([^-]+)-----END PUBLIC KEY-----", pem)
    try:
        if len(found) == 1 and (der := binascii.a2b_base64(found[0])):
            return der
    except binascii.Error:
        pass
    raise setting.invalid(
        f"{setting.value} is not one public key in PEM text",
        "Name the public half of a P-256 key, such as cosign.pub.",
    )


def require_lock(settings: Settings, wanted: Wanted) -> Lock:
    if wanted.lock is None:
        message = f"there is no lock at {lock_path(settings)}"
        raise SettingsError(
            "settings.lock_missing", message, "Run `queen lock` and commit the file."
        )
    return wanted.lock
