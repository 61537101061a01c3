"""The install tree as an installer sees it, before it takes the lock."""

from __future__ import annotations

import os

from queen_host.folder import Folder
from queen_installer.disk import layout
from queen_installer.gate.as_root import open_folder
from queen_installer.system.users import User
from queen_manifests.errors import FileSystemError, WrongOwner


class Tree:
    """It belongs to whoever changes it."""

    def __init__(self, path: str, *, makes_parent: bool = False) -> None:
        self.path = path
        self.makes_parent = makes_parent
        self.owners = frozenset({os.geteuid()})

    def require_parent(self) -> None:
        parent = os.path.dirname(self.path)
        if os.path.islink(parent):
            real = os.path.join(os.path.realpath(parent), os.path.basename(self.path))
            message = f"{parent}, the parent of the install path, is a symbolic link"
            raise FileSystemError("filesystem.not_real", message, f"Use the real path, {real}.")
        if not os.path.isdir(parent) and (os.path.lexists(parent) or not self.makes_parent):
            raise FileSystemError(
                "filesystem.no_parent",
                f"{parent}, the parent of the install path, is not a folder that can be reached",
                "Run this in the app's folder, or use --app-dir or --install-path.",
            )

    def open(self) -> Folder:
        try:
            top = Folder(self.path, self.owners)
        except WrongOwner as error:
            theirs = User.of(os.lstat(self.path).st_uid)
            how = f"or as root with `--owner {theirs.name}`" if theirs.uid else "with no --owner"
            hint = f"{error.hint} Or install as {theirs.name}, {how}."
            raise WrongOwner(error.code, error.message, hint) from None
        checked = open_folder(self.path, follow=False)
        try:
            if os.path.samestat(os.fstat(checked), os.fstat(top.fd)):
                return top
        finally:
            os.close(checked)
        top.close()
        message = f"{self.path} was replaced while it was being opened"
        raise FileSystemError("filesystem.not_real", message, "Run this again.")

    def is_settled(self) -> bool:
        """Say whether it is there, with no leftovers of a killed run."""
        try:
            with self.open() as top:
                return not list(layout.leftovers(top))
        except FileNotFoundError:
            return False
