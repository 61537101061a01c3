"""Where the app keeps things, as Composer and Laravel find them. Nothing else knows its layout."""

from __future__ import annotations

import os

from queen_app.composer import Composer
from queen_app.stand_ins import cached_property
from queen_host.files import AppFile, read_optional
from queen_manifests import limits
from queen_manifests.errors import SettingsError
from queen_manifests.pins import CLIENT, LOCK_NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

STORAGE_VARIABLE = "LARAVEL_STORAGE_PATH"
# Whatever starts the launcher must be given those of these that the install had.
LAYOUT_VARIABLES = (
    "APP_ENV",
    STORAGE_VARIABLE,
    "COMPOSER",
    "COMPOSER_VENDOR_DIR",
    "COMPOSER_BIN_DIR",
)
TREE_NAME, STATE_NAME = "queen-supervisor-bin", "queen-supervisor"


class App:
    def __init__(self, as_given: str, environ: Mapping[str, str]) -> None:
        self.as_given = as_given
        self.environ = environ
        try:
            # Resolved once, so that a switch of `current` cannot mix the files of two releases.
            self.path = os.path.realpath(as_given)
        except FileNotFoundError:
            raise _not_there("the working directory has been deleted") from None
        self.lock = os.path.join(self.path, LOCK_NAME)
        self.config_file = os.path.join(self.path, "config/queen.php")

    def require(self) -> None:
        if not os.path.isdir(self.path):
            raise _not_there(f"the app's folder {self.path} does not exist or cannot be reached")

    @property
    def is_app(self) -> bool:
        """Storage alone does not count: the shared folder beside an app's releases has that."""
        names = (LOCK_NAME, "composer.json", "composer.lock", "vendor")
        return any(os.path.lexists(os.path.join(self.path, name)) for name in names)

    @cached_property
    def composer(self) -> Composer:
        return Composer(self.path, self.environ)

    @property
    def vendor(self) -> str:
        return self.composer.vendor

    @property
    def bin(self) -> str:
        return self.composer.bin

    @property
    def client(self) -> str:
        return os.path.join(self.vendor, CLIENT)

    @property
    def launcher(self) -> str:
        return os.path.join(self.bin, "queen-supervisor")

    @property
    def service_launcher(self) -> str:
        """The launcher under a name that Composer never writes."""
        return os.path.join(self.bin, "queen-supervisor-launcher")

    @property
    def owner(self) -> int:
        """The release's owner. Until there is a vendor folder, it is the app folder's."""
        try:
            return os.stat(self.vendor).st_uid
        except (FileNotFoundError, NotADirectoryError):
            return os.stat(self.path).st_uid

    @property
    def storage_as_written(self) -> str:
        """It may be relative to the app."""
        return self.env(STORAGE_VARIABLE) or "storage"

    @property
    def storage(self) -> str:
        return os.path.realpath(os.path.join(self.path, self.storage_as_written))

    @property
    def release_tree(self) -> str:
        return os.path.join(self.vendor, TREE_NAME)

    @property
    def queens_tree(self) -> str:
        """Where Queen's own installer and launcher keep the engine."""
        return os.path.join(self.storage, TREE_NAME)

    @cached_property
    def env_file(self) -> str:
        """Laravel loads `.env.$APP_ENV` in place of `.env`, if there is one."""
        plain = os.path.join(self.path, ".env")
        special = f"{plain}.{self.environ.get('APP_ENV', '')}"
        return special if self.environ.get("APP_ENV") and os.path.lexists(special) else plain

    @cached_property
    def env_content(self) -> AppFile | None:
        return read_optional(self.env_file, limits.DOTENV)

    @cached_property
    def config_content(self) -> AppFile | None:
        return read_optional(self.config_file, limits.PHP)

    def env(self, key: str) -> str:
        """Return what Laravel's env() would, or "" for nothing."""
        return as_laravel_reads(self.environ.get(key, "")) or self.from_env_file(key)

    def from_env_file(self, key: str) -> str:
        data = self.env_content.data if self.env_content else b""
        if key.encode() not in data and b"\0" not in data and len(data) <= limits.DOTENV:
            return ""
        from queen_app.dotenv import lookup  # Most apps set none of our keys.

        return lookup(data, key, self.environ, self.env_file)


def as_laravel_reads(variable: str) -> str:
    return "" if variable.lower() in ("null", "(null)", "empty", "(empty)") else variable.strip()


def _not_there(message: str) -> SettingsError:
    hint = "Name the app's folder with --app-dir or QUEEN_SUPERVISOR_APP_DIR."
    return SettingsError("settings.app_dir", message, hint)
