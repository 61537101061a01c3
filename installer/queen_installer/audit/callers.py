"""An audit that the app's files cannot steer. Its trust comes from options and variables alone."""

from __future__ import annotations

from typing import TypeVar

from queen_app.given import Given, Setting
from queen_app.settings import PIN, Settings
from queen_installer.audit.chain import Proof
from queen_installer.supply import config
from queen_installer.system import verbose
from queen_installer.system.origin import BIN_QUEEN
from queen_manifests.errors import Untrusted

T = TypeVar("T")


class CallersSigner(Settings):
    """Takes no key, signer or trust root from the app. Its pins and lock only add conditions."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            settings.options, settings.environ, settings.app.beliefs, verbose.show_source
        )
        self.app = settings.app

    def get(self, setting: Setting[T]) -> Given[T] | None:
        is_trust = setting in (*config.SIGNER, config.TUF_ROOT)
        return self.given(setting) if is_trust else super().get(setting)


def require_callers_trust(proof: Proof, settings: Settings) -> None:
    """Refuse a chain that ends in the app's own word. bin/queen can go no further than the lock."""
    if not (proof.release.signature or settings.given(PIN) or BIN_QUEEN):
        raise Untrusted(
            "signature.signer" if proof.release.evidence.bundle else "signature.missing",
            f"the engine matches the app's {proof.trusted_by}, but no signature or pin of yours "
            f"vouches for that: {proof.signer_not_proved}",
            f"Give this command a pin that you trust with {PIN.option}, or the signer with --key "
            "or --certificate-identity. It takes neither from the app's files.",
        )
