"""Tell an app its state directory, by one more line in its env file."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.dotenv import lookup
from queen_app.settings import STATE_DIR
from queen_installer.disk import files
from queen_installer.gate import root
from queen_installer.site.state_dir import env_line
from queen_installer.system.users import acting_as, is_root, may
from queen_manifests.errors import SettingsError


class EnvAddition:
    """One more line for the app's env file. Making this proves that it can be added."""

    def __init__(self, app: App, path: str) -> None:
        self.file, self.line = app.env_file, env_line(path)
        content = app.env_content
        before = content.data if content else b""
        ending = b"\r\n" if b"\r\n" in before else b"\n"
        start = ending if before and not before.endswith(b"\n") else b""
        self._data = start + self.line.encode() + ending
        if lookup(before + self._data, STATE_DIR.variable, app.environ, self.file) != path:
            raise self._by_hand("Laravel would not read a line at its end")
        self._writer = root.writing_user(app)
        self._real, self._status = os.path.realpath(self.file), content.status if content else None
        # Where the workers can write, they could have put a symlink to a file of the owner's.
        if is_root() and not root.is_owners_choice(self.file, app):
            raise self._by_hand("someone other than the release's owner could redirect it")
        if not may(self._writer, os.W_OK, self.file if content else app.path):
            raise self._by_hand(f"{self._writer.name} may not write it")

    def write(self) -> None:
        """In place and in one call, so that the file keeps its owner, mode, ACL and links."""
        with acting_as(self._writer), files.writing_in(self.file):
            new = 0 if self._status else os.O_CREAT | os.O_EXCL
            flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOFOLLOW | new
            with open(fd := os.open(self._real, flags, 0o644), "ab", buffering=0) as file:
                found = os.fstat(fd)
                if self._status and not os.path.samestat(found, self._status):
                    raise self._by_hand("it was replaced meanwhile")
                if file.write(self._data) != len(self._data):
                    file.truncate(found.st_size)
                    raise self._by_hand("its disk is full")
                os.fsync(fd)

    def _by_hand(self, reason: str) -> SettingsError:
        message = f"cannot add the state directory to {self.file}, because {reason}"
        hint = f"Add the line `{self.line}` to that file yourself, and run this again."
        return SettingsError("settings.dotenv", message, hint)
