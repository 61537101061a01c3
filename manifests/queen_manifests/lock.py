"""`queen-supervisor.lock`: one verified release, as the app commits it."""

from __future__ import annotations

import binascii
from typing import NamedTuple

from queen_manifests import documents, limits
from queen_manifests.documents import as_object, optional_text, text
from queen_manifests.errors import LockDamaged, Unavailable, Untrusted
from queen_manifests.signer import Signer
from queen_manifests.targets import TARGETS, Target
from queen_manifests.values import Sha256, Version


class LockedTarget(NamedTuple):
    archive_sha256: Sha256
    binary_sha256: Sha256


class Lock(NamedTuple):
    """`manifest` and `bundle` are its proof. `signer` is only a claim until that is checked."""

    version: Version
    manifest_sha256: Sha256
    signer: Signer | None
    targets: dict[str, LockedTarget]
    manifest: bytes | None
    bundle: bytes | None

    @classmethod
    def parse(cls, data: bytes, where: str) -> Lock:
        try:
            document = documents.load(data, limits.LOCK)
            if (schema := documents.field(document, "schema_version", int)) > 1:
                raise Untrusted(
                    "pin.lock_newer",
                    f"the lock {where} is in a newer format ({schema}) than this program reads (1)",
                    "Upgrade queen-supervisor-installer, and any file made by `queen vendor`.",
                )
            documents.require_schema_1(document)
            return cls(
                text(document, "version", Version),
                text(document, "manifest_sha256", Sha256),
                Signer.recorded_in(document),
                _targets(as_object(document.get("targets"), '"targets"')),
                optional_text(document, "manifest_base64", _from_base64),
                optional_text(document, "bundle_base64", _from_base64),
            )
        except ValueError as error:
            raise LockDamaged(
                "pin.lock_damaged",
                f"cannot use the lock {where}: {error}",
                "Restore it from version control, or run `queen lock` on your own machine.",
            ) from None

    def for_target(self, target: Target) -> LockedTarget:
        if target.name not in self.targets:
            names = (each.name for each in TARGETS if each.name in (*self.targets, target.name))
            raise Unavailable(
                "unavailable.target",
                f"the lock has no {target.name} engine, only {', '.join(self.targets)}",
                f"On your own machine, run `queen lock --target {' --target '.join(names)}`.",
            )
        return self.targets[target.name]

    def encode(self) -> bytes:
        proof = {"manifest_base64": self.manifest, "bundle_base64": self.bundle}
        document: documents.Document = {
            "schema_version": 1,
            "version": self.version,
            "manifest_sha256": self.manifest_sha256,
            "signer": self.signer,
            "targets": {name: digests._asdict() for name, digests in self.targets.items()},
            **{key: _to_base64(data) for key, data in proof.items() if data is not None},
        }
        return documents.dump(document, indent=2)


def _to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _from_base64(encoded: str) -> bytes:
    data = binascii.a2b_base64(encoded)  # It skips what is not base64.
    if _to_base64(data) != encoded:
        raise ValueError("it is not base64")
    return data


def _targets(entries: documents.Document) -> dict[str, LockedTarget]:
    if not entries:
        raise ValueError('"targets" is empty')
    targets = {}
    for name, value in entries.items():
        entry = as_object(value, 'an entry of "targets"')
        targets[name] = LockedTarget(
            text(entry, "archive_sha256", Sha256), text(entry, "binary_sha256", Sha256)
        )
    return targets
