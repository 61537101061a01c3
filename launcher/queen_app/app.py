"""Where the app keeps things. Nothing else knows its layout."""

from __future__ import annotations

import os
from functools import cached_property

from queen_host.files import read_optional
from queen_manifests import limits
from queen_manifests.errors import SettingsError
from queen_manifests.pins import CLIENT, LOCK_NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

STORAGE_VARIABLE = "LARAVEL_STORAGE_PATH"


class App:
    def __init__(self, as_given: str, environ: Mapping[str, str]) -> None:
        self.as_given = as_given
        # Resolved once, so that a switch of `current` cannot mix the files of two releases.
        self.path = os.path.realpath(as_given)
        self.environ = environ
        self.lock = os.path.join(self.path, LOCK_NAME)
        self.composer_lock = os.path.join(self.path, "composer.lock")
        self.env_file = os.path.join(self.path, ".env")
        self.vendor = os.path.join(self.path, "vendor")
        self.bin = os.path.join(self.vendor, "bin")
        self.client = os.path.join(self.vendor, CLIENT)

    def require(self) -> None:
        if not os.path.isdir(self.path):
            raise SettingsError(
                "settings.app_dir",
                f"the app's folder {self.path} does not exist or cannot be reached",
                "Name it with --app-dir or QUEEN_SUPERVISOR_APP_DIR.",
            )

    @property
    def storage(self) -> str:
        folder = self.environ.get(STORAGE_VARIABLE, "").strip() or "storage"
        return os.path.realpath(os.path.join(self.path, folder))

    @cached_property
    def env_content(self) -> tuple[bytes, os.stat_result] | None:
        return read_optional(self.env_file, limits.DOTENV)

    def from_env_file(self, key: str) -> str:
        data = self.env_content[0] if self.env_content else b""
        if key.encode() not in data and b"\0" not in data and len(data) <= limits.DOTENV:
            return ""
        from queen_app.dotenv import lookup  # Most apps set none of our keys.

        return lookup(data, key, self.environ, self.env_file)
