"""The install tree as an installer sees it, before it takes the lock."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_host.folder import Folder
from queen_host.ownership import Owners
from queen_installer.disk import layout
from queen_installer.system.users import User
from queen_manifests.errors import FileSystemError, WrongOwner


class Tree:
    def __init__(self, path: str, owner: User | None, *, makes_parent: bool = False) -> None:
        """`owner` is the user that root installs for."""
        self.path = path
        self.owner = owner
        self.makes_parent = makes_parent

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

    def owners(self) -> Owners:
        """Until its top is handed over, a tree may be partly root's and partly the owner's."""
        if self.owner and self.is_handed_over():
            return frozenset({self.owner.uid})
        return frozenset({os.geteuid(), self.owner.uid if self.owner else os.geteuid()})

    def is_handed_over(self) -> bool:
        with suppress(FileNotFoundError):
            return self.owner is not None and os.lstat(self.path).st_uid == self.owner.uid
        return False

    def open(self) -> Folder:
        try:
            return Folder(self.path, self.owners())
        except WrongOwner as error:
            error.hint += f" Or run this as {User.of(os.lstat(self.path).st_uid).name}."
            raise

    def is_settled(self) -> bool:
        """Is there nothing to finish: no leftovers of a killed run, no hand-over to make?"""
        try:
            with self.open() as top:
                if list(layout.leftovers(top)):
                    return False
        except FileNotFoundError:
            return False
        return self.owner is None or self.is_handed_over()
