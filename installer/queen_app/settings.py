"""The one lookup of settings: an option, a variable, the env file, then `config/queen.php`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TypeVar

from queen_app.app import STATE_NAME, App
from queen_app.beliefs import ANYTHING, Beliefs
from queen_app.config_file import lookup
from queen_app.given import Given, Place, Setting
from queen_app.record import record_in, record_of
from queen_host.ownership import Owners, parse_uid
from queen_launcher.start import (
    STORAGE_VARIABLE,
    TREE_NAME,
    TREE_VARIABLE,
    accepted_owners,
    as_laravel_reads,
    tree_at,
)
from queen_manifests import limits
from queen_manifests.errors import SettingsError, quoted
from queen_manifests.values import Sha256, Version

T = TypeVar("T")

# The settings that describe the app. Those of downloads and signatures are the installer's.
APP_DIR = Setting(
    "app_dir",
    str,
    "DIR",
    "The Laravel app. Default: the working directory.",
    not_in_env_file="that file is found through the app's folder",
)
INSTALL_PATH = Setting(
    "install_path",
    str,
    "DIR",
    "Where engines go. Default: queen-supervisor-bin in the vendor folder.",
    config_key="supervisor_binary.install_path",
    stock_folder=TREE_NAME,
)
VERSION = Setting(
    "supervisor_version",
    Version.as_typed,
    "X.Y.Z",
    "The engine's version. Default: that of the app's lock or Queen client.",
    variable="VERSION",
    not_in_env_file="releases share that file, and each needs the engine of its own client",
)
PIN = Setting(
    "manifest_sha256",
    Sha256.as_typed,
    "HEX",
    "Trust the manifest that has this SHA-256, with no signature.",
    config_key="supervisor_binary.manifest_sha256",
)
STATE_DIR = Setting(
    "state_dir",
    str,
    "DIR",
    "The master's state directory. Default: queen-supervisor in storage.",
    variable="STATE_DIRECTORY",
    config_key="supervisor.state_directory",
    stock_folder=STATE_NAME,
)
TRUSTED_OWNER = Setting("trusted_owner", str, "USER", "Another user who may own the engine.")


class Settings:
    def __init__(
        self,
        options: Mapping[str, str | None],
        environ: Mapping[str, str],
        beliefs: Beliefs = ANYTHING,
        on_found: Callable[[Setting[object], Given[object]], None] = lambda *_: None,
    ) -> None:
        self.options = options
        self.environ = environ
        self._vet = beliefs.vet
        self._on_found = on_found
        self._seen: set[str] = set()
        app = self.given(APP_DIR)
        self.app = App(app.value if app else ".", environ, beliefs)

    def get(self, setting: Setting[T]) -> Given[T] | None:
        return self.given(setting) or self._from_env_file(setting) or self._from_config(setting)

    def given(self, setting: Setting[T]) -> Given[T] | None:
        """Look at the options and the environment only."""
        if text := (self.options.get(setting.name) or "").strip():
            return self._typed(setting, Given(text, setting.option))
        if text := as_laravel_reads(self.environ.get(setting.variable, "")):
            return self._typed(setting, Given(text, setting.variable, Place.VARIABLE))
        return None

    def pins(self) -> list[Given[Sha256]]:
        """Neither of the app's two files outranks the other's pin: both must hold."""
        if given := self.given(PIN):
            return [given]
        return [pin for pin in (self._from_env_file(PIN), self._from_config(PIN)) if pin]

    def install_path(self) -> str:
        given = self.get(INSTALL_PATH)
        return self._tree_at(given) if given else self.app.release_tree

    def _tree_at(self, given: Given[str]) -> str:
        # A variable must mean the same to the installer and the launcher, wherever each starts.
        folder = "" if given.source is Place.OPTION else self.app.path
        path = given.parsed(lambda install_path: tree_at(folder, install_path))
        if given.source is Place.CONFIG:  # storage_path() may lead through a deploy tool's link.
            return os.path.join(
                self.app.beliefs.resolve(os.path.dirname(path)), os.path.basename(path)
            )
        return path

    def trees(self) -> list[str]:
        """Return where to look for an engine, in order."""
        if given := self.get(INSTALL_PATH) or self.recorded_tree():
            return [self._tree_at(given)]
        return [self.app.release_tree, self.app.queens_tree]

    def recorded_tree(self) -> Given[str] | None:
        """Return the install path that the last install gave the app's launcher."""
        path = record_of(self.app).get(TREE_VARIABLE)
        return Given(path, self.app.service_launcher, Place.VARIABLE) if path else None

    def state_dir(self, base: str = "") -> str:
        """Return it as the engine is told it, with no link resolved. `base` stands for the app."""
        given = self.get(STATE_DIR)
        path = given.value if given else os.path.join(self.app.storage_as_written, STATE_NAME)
        return os.path.normpath(os.path.join(base or self.app.path, path))

    def trusted_owners(self, uid: int) -> Owners:
        """Return whose installation the user `uid` accepts."""
        extra = self.get(TRUSTED_OWNER)
        return accepted_owners(uid, self.app.owner, extra.parsed(parse_uid) if extra else None, "")

    def _from_env_file(self, setting: Setting[T]) -> Given[T] | None:
        file, text = self.app.env_content, self.app.from_env_file(setting.variable)
        if not (file and text):
            return None
        origin = f"{setting.variable} in {file.path}"
        given = Given(text, origin, Place.ENV_FILE, self.app.path)
        if setting.not_in_env_file:
            hint = f"Remove that line. If you need the setting, pass {setting.option}."
            raise given.invalid(f"it cannot be set there, because {setting.not_in_env_file}", hint)
        self._vet(file, setting.variable)
        return self._typed(setting, given)

    def _from_config(self, setting: Setting[T]) -> Given[T] | None:
        file = self.app.config_content if setting.config_key else None
        if file is None:
            return None
        used = [file]

        def env(key: str) -> str:
            if key in self.app.beliefs.withheld:
                raise SettingsError(
                    "settings.config",
                    f"{file.path} takes {setting.config_key} from the variable {quoted(key)}, and "
                    "root passes on only the variables that this tool itself obeys",
                    f"Give that value as {setting.variable}, or with {setting.option}.",
                )
            if not self.environ.get(key) and self.app.from_env_file(key) and self.app.env_content:
                used.append(self.app.env_content)
            return self.app.env(key)

        if not (text := lookup(file.data, setting, env, file.path)):
            return None
        for each in used:
            self._vet(each, setting.variable)
        origin = f"{setting.config_key} in {file.path}"
        return self._typed(setting, Given(text, origin, Place.CONFIG, self.app.path))

    def believed_trees(self) -> list[str]:
        """Return `trees`, for a command that changes them. The launcher or storage can move one."""
        if self.get(INSTALL_PATH):
            return self.trees()
        launcher = self.app.beliefs.read(self.app.service_launcher, limits.LAUNCHER)
        if not (launcher and (path := (record_in(launcher.data) or {}).get(TREE_VARIABLE))):
            is_there = os.path.lexists(self.app.queens_tree)
            return [self.app.release_tree, *([self.believed_queens_tree()] if is_there else [])]
        self._vet(launcher, TREE_VARIABLE)
        return [self._tree_at(Given(path, launcher.path, Place.VARIABLE))]

    def believed_queens_tree(self) -> str:
        """Return the tree in storage, for a command that changes it."""
        app = self.app
        file = None if self.environ.get(STORAGE_VARIABLE) else app.env_content
        if file and app.from_env_file(STORAGE_VARIABLE):
            self._vet(file, STORAGE_VARIABLE)
        storage = app.beliefs.resolve(os.path.join(app.path, app.storage_as_written))
        return os.path.join(storage, TREE_NAME)

    def _typed(self, setting: Setting[T], text: Given[str]) -> Given[T]:
        if text.origin not in self._seen:
            self._seen.add(text.origin)
            self._on_found(setting, text)
        return Given(text.parsed(setting.parse), text.origin, text.source, text.folder)
