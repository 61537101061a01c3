"""`receipt.json`: Queen's record of an installed binary, plus how we trusted it."""

from __future__ import annotations

from queen_manifests import documents, limits
from queen_manifests.documents import optional_text, text
from queen_manifests.errors import Untrusted
from queen_manifests.signer import Signer
from queen_manifests.values import Commit, Sha256, Version

RECEIPT_NAME = "receipt.json"
BINARY_NAME = "queen-supervisor"
REINSTALL = "Run `queen supervisor-install` to install it again."


class Receipt:
    """Only the keys that Queen's launcher needs are required, so Queen's receipts are read too."""

    def __init__(self, document: documents.Document) -> None:
        if "schema_version" in document:
            documents.require_schema_1(document)
        self.version = text(document, "version", Version)
        self.target = text(document, "target", str)
        self.source_commit = text(document, "source_commit", Commit)
        self.manifest_sha256 = text(document, "manifest_sha256", Sha256)
        self.binary_sha256 = text(document, "binary_sha256", Sha256)
        self.archive_filename = optional_text(document, "archive_filename", str)
        self.archive_sha256 = optional_text(document, "archive_sha256", Sha256)
        self.trusted_by = optional_text(document, "trusted_by", str)
        self.signer = Signer.recorded_in(document)
        self.bundle_sha256 = optional_text(document, "bundle_sha256", Sha256)
        self.version_checked = document.get("version_checked") is True

    @property
    def is_queens(self) -> bool:
        """Was it written by Queen's own installer, which keeps no evidence?"""
        return self.trusted_by is None

    @classmethod
    def parse(cls, data: bytes, where: str) -> Receipt:
        try:
            return cls(documents.load(data, limits.RECEIPT))
        except ValueError as error:
            message = f"cannot use the receipt {where}: {error}"
            raise Untrusted("receipt.malformed", message, REINSTALL) from None

    def encode(self) -> bytes:
        known = {key: value for key, value in vars(self).items() if value is not None}
        return documents.dump({"schema_version": 1, **known}, indent=2)
