"""Find the wanted engine in the install tree, and prove that it is intact."""

from __future__ import annotations

import os
import stat

from queen_host.files import sha256_of_file
from queen_host.folder import Folder
from queen_host.ownership import Owners
from queen_manifests import limits
from queen_manifests.codes import Code
from queen_manifests.errors import NotInstalled, Untrusted
from queen_manifests.receipt import BINARY_NAME, RECEIPT_NAME, REINSTALL, Receipt
from queen_manifests.targets import Target
from queen_manifests.values import Version
from queen_manifests.wanted import Wanted


class Engine:
    """A binary that matches its receipt, its pins and the lock. Only one of these is executed."""

    def __init__(self, version_folder: Folder, wanted: Wanted, target: Target) -> None:
        self.folder = _open_platform(version_folder, target)
        self.path = f"{self.folder.path}/{BINARY_NAME}"
        try:
            self.receipt = self._check_receipt(wanted.version, target)
            self.is_script = self._check_binary()
            self._check_pins(wanted, target)
        except BaseException as error:
            self.folder.close()
            if isinstance(error, FileNotFoundError):
                code: Code = "binary.missing" if error.filename == self.path else "receipt.missing"
                raise Untrusted(code, f"{error.filename} is missing", REINSTALL) from error
            raise

    def _check_receipt(self, version: Version, target: Target) -> Receipt:
        where = f"{self.folder.path}/{RECEIPT_NAME}"
        receipt = Receipt.parse(self.folder.read(RECEIPT_NAME, limits.RECEIPT), where)
        if receipt.version != version or receipt.target != target.triple:
            raise Untrusted(
                "receipt.mismatch",
                f"{where} is for {receipt.version} on {receipt.target}, "
                f"not {version} on {target.triple}",
                REINSTALL,
            )
        return receipt

    def _check_binary(self) -> bool:
        with self.folder.open(BINARY_NAME) as binary:
            status = os.fstat(binary.fileno())
            if status.st_size > limits.BINARY:
                message = limits.too_large(self.path, limits.BINARY)
                raise Untrusted("binary.too_large", message, REINSTALL)
            if status.st_mode & (stat.S_IXUSR | stat.S_ISUID | stat.S_ISGID) != stat.S_IXUSR:
                message = f"{self.path} is not executable, or is setuid or setgid"
                raise Untrusted("binary.mode", message, REINSTALL)
            found, expected = sha256_of_file(binary), self.receipt.binary_sha256
            if found != expected:
                message = f"{self.path} has changed: its SHA-256 is {found}, not {expected}"
                raise Untrusted("binary.mismatch", message, REINSTALL)
            return os.pread(binary.fileno(), 2, 0) == b"#!"

    def _check_pins(self, wanted: Wanted, target: Target) -> None:
        path, found = self.path, self.receipt.binary_sha256
        whose = "" if self.receipt.trusted_by else ", which Queen's own installer put there,"
        what = f"the manifest of {path}{whose}"
        wanted.require_manifest(self.receipt.manifest_sha256, what, REINSTALL)
        if wanted.lock and found != (locked := wanted.lock.for_target(target).binary_sha256):
            message = f"{path} has SHA-256 {found}, but the lock requires {locked}"
            raise Untrusted("pin.binary_mismatch", message, REINSTALL)

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.folder.close()


def first_engine(trees: list[str], wanted: Wanted, target: Target, owners: Owners) -> Engine:
    """Take it from the first tree that has this version. A damaged one is not passed over."""
    absent = []
    for path in trees:
        try:
            return open_engine(path, owners, wanted, target)
        except NotInstalled as error:
            absent.append(error)
    raise absent[0]


def open_engine(install_path: str, owners: Owners, wanted: Wanted, target: Target) -> Engine:
    """Make every check of a launch. An error caused by FileNotFoundError may be a reinstall."""
    try:
        with Folder(install_path, owners) as tree, tree.child(wanted.version) as versions:
            return Engine(versions, wanted, target)
    except FileNotFoundError as error:
        raise NotInstalled(
            "unavailable.not_installed",
            f"{install_path} has no {target.name} engine {wanted.version} (from {wanted.origin})",
            f"Run `queen supervisor-install`. To build elsewhere, add `--target {target.name}`.",
        ) from error


def _open_platform(versions: Folder, target: Target) -> Folder:
    try:
        return versions.child(target.successor)
    except FileNotFoundError:
        return versions.child(target.name)
