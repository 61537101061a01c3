"""`queen-supervisor.lock`: one verified release, as the app commits it."""

from __future__ import annotations

from queen_manifests import documents, limits
from queen_manifests.documents import as_object, text
from queen_manifests.errors import LockDamaged, Unavailable, Untrusted
from queen_manifests.signer import Signer
from queen_manifests.targets import Target
from queen_manifests.values import Sha256, Version


class LockedTarget:
    def __init__(self, archive_sha256: Sha256, binary_sha256: Sha256) -> None:
        self.archive_sha256 = archive_sha256
        self.binary_sha256 = binary_sha256


class Lock:
    def __init__(
        self,
        version: Version,
        manifest_sha256: Sha256,
        signer: Signer | None,
        targets: dict[str, LockedTarget],
    ) -> None:
        self.version = version
        self.manifest_sha256 = manifest_sha256
        self.signer = signer
        self.targets = targets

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
            )
        except ValueError as error:
            raise LockDamaged(
                "pin.lock_damaged",
                f"cannot use the lock {where}: {error}",
                "Restore it from version control, or run `queen lock` to write it again.",
            ) from None

    def for_target(self, target: Target) -> LockedTarget:
        if target.name not in self.targets:
            raise Unavailable(
                "unavailable.target",
                f"the lock has no {target.name} engine, only {', '.join(self.targets)}",
                "Lock a release that has this target.",
            )
        return self.targets[target.name]

    def document(self) -> documents.Document:
        targets = {name: vars(digests) for name, digests in self.targets.items()}
        return {**vars(self), "schema_version": 1, "targets": targets}

    def encode(self) -> bytes:
        return documents.dump(self.document(), indent=2)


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
