"""A real TUF repository in a folder, laid out as Sigstore's is."""

from datetime import UTC, datetime, timedelta

from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp

ROLES = ("root", "targets", "snapshot", "timestamp")


class TufRepository:
    def __init__(self, folder):
        self.folder, self.version, self.root_version = folder, 0, 0
        (folder / "targets").mkdir(parents=True)
        self.signer = None
        self.rotate()
        self.first_root = folder / "1.root.json"

    def rotate(self, *, signed_by_old=True):
        """Replace the key of every role."""
        old, self.signer = self.signer, CryptoSigner.generate_ecdsa()
        self.root_version += 1
        root = Root(self.root_version, expires=_in_days(1))
        for role in ROLES:
            root.add_key(self.signer.public_key, role)
        self._write(f"{self.root_version}.root.json", root, old if signed_by_old else None)

    def publish(self, trusted_root, *, days=1, name="trusted_root.json"):
        self.version += 1
        target = TargetFile.from_data(name, trusted_root)
        self.target = self.folder / f"targets/{target.hashes['sha256']}.{name}"
        self.target.write_bytes(trusted_root)
        at = MetaFile(self.version)
        targets = Targets(self.version, expires=_in_days(1), targets={target.path: target})
        snapshot = Snapshot(self.version, expires=_in_days(1), meta={"targets.json": at})
        self._write(f"{self.version}.targets.json", targets)
        self._write(f"{self.version}.snapshot.json", snapshot)
        self._write(
            "timestamp.json", Timestamp(self.version, expires=_in_days(days), snapshot_meta=at)
        )

    def _write(self, name, signed, cosigner=None):
        metadata = Metadata(signed)
        for signer in filter(None, (self.signer, cosigner)):
            metadata.sign(signer, append=True)
        (self.folder / name).write_bytes(metadata.to_bytes())


def _in_days(days):
    return datetime.now(UTC).replace(microsecond=0) + timedelta(days=days)
