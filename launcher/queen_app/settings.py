"""The one lookup of settings: an option, then the environment, then the app's `.env`."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.given import Given, Setting, Source
from queen_host.ownership import SUPERUSER, Owners, parse_uid, require_only_root_writes
from queen_manifests.errors import QueenError, SettingsError, quoted
from queen_manifests.values import Sha256, Version

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import TypeVar

    T = TypeVar("T")

# The settings that describe the app. Those of downloads and signatures are the installer's.
APP_DIR = Setting("app_dir", str, "DIR", "The Laravel app. Default: the working directory.")
INSTALL_PATH = Setting(
    "install_path",
    str,
    "DIR",
    "The install tree. Default: storage/queen-supervisor-bin.",
    in_env_file=True,
)
VERSION = Setting(
    "supervisor_version",
    Version,
    "X.Y.Z",
    "The engine's version. Default: the app's lock or client.",
    variable="VERSION",
)
PIN = Setting(
    "manifest_sha256",
    Sha256,
    "HEX",
    "Trust the manifest that has this digest. Needs no bundle.",
    in_env_file=True,
)
STATE_DIR = Setting(
    "state_dir",
    str,
    "DIR",
    "The master's state directory. Default: storage/queen-supervisor.",
    variable="STATE_DIRECTORY",
    in_env_file=True,
)
TRUSTED_OWNER = Setting("trusted_owner", parse_uid, "USER", "One more user whose tree may start.")


class Settings:
    def __init__(
        self,
        options: Mapping[str, str | None],
        environ: Mapping[str, str],
        *,
        default_app: str = "",
        any_dotenv: bool = False,
        on_found: Callable[[Setting[object], Given[object]], None] = lambda *_: None,
    ) -> None:
        """`any_dotenv` lets root read another user's `.env`, to look but not to install or run."""
        self.options = options
        self.environ = environ
        self._any_dotenv = any_dotenv
        self._on_found = on_found
        self._seen: set[str] = set()
        app = self.given(APP_DIR)
        self.app = App(app.value if app else default_app or ".", environ)

    def given(self, setting: Setting[T]) -> Given[T] | None:
        """Look at the options and the environment only."""
        if text := (self.options.get(setting.name) or "").strip():
            return self._typed(setting, Given(text, setting.option))
        if not setting.option_only and (text := self.environ.get(setting.variable, "").strip()):
            return self._typed(setting, Given(text, setting.variable, Source.VARIABLE))
        return None

    def get(self, setting: Setting[T]) -> Given[T] | None:
        return self.given(setting) or (self._from_dotenv(setting) if setting.in_env_file else None)

    def install_path(self) -> str:
        given = self.get(INSTALL_PATH)
        if given is None:
            return os.path.join(self.app.storage, "queen-supervisor-bin")
        # A variable must mean the same to the installer and the launcher, wherever each starts.
        folder = "" if given.source is Source.OPTION else self.app.path
        path = os.path.abspath(os.path.join(folder, given.value))
        if ".." in given.value.split("/") or not path.strip("/"):
            raise given.invalid(f"the install path {quoted(given.value)} is / or has '..'")
        return path

    def trusted_owners(self, uid: int) -> Owners:
        """Return whose installation the user `uid` accepts."""
        extra = self.get(TRUSTED_OWNER)
        return SUPERUSER | {uid, extra.value if extra else uid}

    def _from_dotenv(self, setting: Setting[T]) -> Given[T] | None:
        app = self.app
        if not (text := app.from_env_file(setting.variable)) or not app.env_content:
            return None
        if os.geteuid() == 0 and not self._any_dotenv:
            _require_roots_dotenv(app.env_file, app.env_content[1], setting)
        origin = f"{setting.variable} in {app.env_file}"
        return self._typed(setting, Given(text, origin, Source.ENV_FILE, app.path))

    def _typed(self, setting: Setting[T], text: Given[str]) -> Given[T]:
        if text.origin not in self._seen:
            self._seen.add(text.origin)
            self._on_found(setting, text)
        return Given(text.parsed(setting.parse), text.origin, text.source, text.folder)


def _require_roots_dotenv(path: str, status: os.stat_result, setting: Setting[object]) -> None:
    """Whoever can edit or replace `.env` could otherwise choose what root installs and runs."""
    try:
        require_only_root_writes(status, path)
    except QueenError as error:
        raise SettingsError(
            "settings.dotenv_unsafe",
            f"root does not take {setting.variable} from {path}, which another user can change: "
            f"{error.message}",
            f"Set {setting.variable} in the environment, or pass {setting.option} to `queen`.",
        ) from None
