"""Where the app keeps things, as Composer and Laravel find them. Nothing else knows its layout."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property

from queen_app.beliefs import ANYTHING, Beliefs
from queen_app.composer import Composer
from queen_app.dotenv import lookup
from queen_host.files import AppFile
from queen_launcher.release import is_app, real_folder, release_owner, require_folder
from queen_launcher.start import STORAGE_VARIABLE, TREE_NAME, as_laravel_reads
from queen_manifests import limits
from queen_manifests.pins import CLIENT, LOCK_NAME

__all__ = ["LAYOUT_VARIABLES", "STATE_NAME", "STORAGE_VARIABLE", "App"]

# The variables that change where the app's files are found.
LAYOUT_VARIABLES = (
    "APP_ENV",
    STORAGE_VARIABLE,
    "COMPOSER",
    "COMPOSER_VENDOR_DIR",
    "COMPOSER_BIN_DIR",
)
STATE_NAME = "queen-supervisor"


class App:
    def __init__(
        self, as_given: str, environ: Mapping[str, str], beliefs: Beliefs = ANYTHING
    ) -> None:
        self.beliefs = beliefs
        self.as_given = as_given
        self.environ = environ
        self.path = real_folder(as_given)
        self.lock = os.path.join(self.path, LOCK_NAME)
        self.config_file = os.path.join(self.path, "config/queen.php")

    def require(self) -> None:
        require_folder(self.path)

    @property
    def is_app(self) -> bool:
        return is_app(self.path)

    @cached_property
    def composer(self) -> Composer:
        composer = Composer(self.path, self.environ, self.beliefs)
        is_inside = all(
            each.startswith(f"{self.path}/") for each in (composer.vendor, composer.bin)
        )
        if composer.mover and not is_inside:
            self.beliefs.vet(composer.mover, "COMPOSER_VENDOR_DIR")
        return composer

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
        return release_owner(self.path)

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
        return None if self.lacks_env_file else self.beliefs.read(self.env_file, limits.DOTENV)

    @property
    def lacks_env_file(self) -> bool:
        """Say whether we go without an env file that we may not read, as Laravel does."""
        if self.beliefs.needs_env_file or not os.path.exists(self.config_cache):
            return False
        return os.path.lexists(self.env_file) and not os.access(self.env_file, os.R_OK)

    @property
    def config_cache(self) -> str:
        named = self.environ.get("APP_CONFIG_CACHE")
        return os.path.join(self.path, named or "bootstrap/cache/config.php")

    @cached_property
    def config_content(self) -> AppFile | None:
        return self.beliefs.read(self.config_file, limits.PHP)

    def env(self, key: str) -> str:
        """Return what Laravel's env() would, or "" for nothing."""
        return as_laravel_reads(self.environ.get(key, "")) or self.from_env_file(key)

    def from_env_file(self, key: str) -> str:
        file = self.env_content
        return (
            lookup(file.data, key, self.environ, file.path, self.beliefs.withheld) if file else ""
        )
