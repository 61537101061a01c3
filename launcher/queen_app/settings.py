"""The one lookup of settings: an option, then the environment, then the app's `.env`."""

from __future__ import annotations

import os

from queen_host.files import read_optional
from queen_host.ownership import SUPERUSER, Owners, require_only_root_writes
from queen_manifests import limits
from queen_manifests.errors import QueenError, SettingsError, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import TypeVar

    T = TypeVar("T")

STORAGE_VARIABLE = "LARAVEL_STORAGE_PATH"
# A setting is named after its option, and so is its variable, but for these.
_VARIABLES = {
    "supervisor_version": "VERSION",
    "base_url": "RELEASE_BASE_URL",
    "state_dir": "STATE_DIRECTORY",
}
_IN_DOTENV = ("install_path", "base_url", "manifest", "manifest_sha256", "state_dir")
_OPTION_ONLY = ("bundle", "archive")


def variable(name: str) -> str:
    return f"QUEEN_SUPERVISOR_{_VARIABLES.get(name, name.upper())}"


def option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


class Setting:
    """A value, where it came from, and the folder that it is relative to if it is a path."""

    def __init__(self, value: str, origin: str, folder: str = "") -> None:
        self.value = value
        self.origin = origin
        self.folder = folder

    def parsed(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.value)
        except ValueError as error:
            raise self.invalid(str(error)) from None

    def invalid(self, reason: str, hint: str = "Correct that setting.") -> QueenError:
        return SettingsError("settings.invalid", f"{self.origin}: {reason}", hint)


class Settings:
    def __init__(
        self,
        options: Mapping[str, str | None],
        environ: Mapping[str, str],
        *,
        default_app: str = "",
        any_dotenv: bool = False,
    ) -> None:
        """`any_dotenv` lets root read another user's `.env`, to look but not to install or run."""
        self.options = options
        self.environ = environ
        self._any_dotenv = any_dotenv
        self._dotenv: tuple[bytes, os.stat_result] | None = None
        app = self.given("app_dir")
        self.app_as_given = app.value if app else default_app or "."
        # Resolved once, so that a switch of `current` cannot mix the files of two releases.
        self.app = os.path.realpath(self.app_as_given)

    def require_app(self) -> None:
        if not os.path.isdir(self.app):
            raise SettingsError(
                "settings.app_dir",
                f"the app's folder {self.app} does not exist or cannot be reached",
                f"Name it with --app-dir or {variable('app_dir')}.",
            )

    def given(self, name: str) -> Setting | None:
        """Look at the options and the environment only."""
        if value := (self.options.get(name) or "").strip():
            return Setting(value, option(name))
        if name not in _OPTION_ONLY and (value := self.environ.get(variable(name), "").strip()):
            return Setting(value, variable(name))
        return None

    def get(self, name: str) -> Setting | None:
        return self.given(name) or (self._from_dotenv(name) if name in _IN_DOTENV else None)

    def storage(self) -> str:
        folder = self.environ.get(STORAGE_VARIABLE, "").strip() or "storage"
        return os.path.realpath(os.path.join(self.app, folder))

    def install_path(self) -> str:
        setting = self.get("install_path")
        if setting is None:
            return os.path.join(self.storage(), "queen-supervisor-bin")
        # A variable must mean the same to the installer and the launcher, wherever each starts.
        folder = "" if setting.origin == option("install_path") else self.app
        path = os.path.abspath(os.path.join(folder, setting.value))
        if ".." in setting.value.split("/") or not path.strip("/"):
            raise setting.invalid(f"the install path {quoted(setting.value)} is / or has '..'")
        return path

    def trusted_owners(self, uid: int) -> Owners:
        """Return whose installation the user `uid` accepts."""
        extra = self.get("trusted_owner")
        return SUPERUSER | {uid, extra.parsed(parse_uid) if extra else uid}

    def _from_dotenv(self, name: str) -> Setting | None:
        path, key = os.path.join(self.app, ".env"), variable(name)
        self._dotenv = self._dotenv or read_optional(path, limits.DOTENV)
        if self._dotenv is None:
            return None
        data, status = self._dotenv
        if key.encode() not in data and b"\0" not in data and len(data) <= limits.DOTENV:
            return None
        from queen_app.dotenv import lookup  # Most apps set none of our keys.

        value = lookup(data, key, self.environ, path)
        if not value:
            return None
        if os.geteuid() == 0 and not self._any_dotenv:
            _require_roots_dotenv(path, status, name)
        return Setting(value, f"{key} in {path}", self.app)


def parse_uid(user: str) -> int:
    """Take a name, or a uid that needs no passwd entry."""
    if user.isascii() and user.isdigit() and int(user) < 2**32 - 1:
        return int(user)
    import pwd

    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        raise ValueError(f"there is no user {quoted(user)}") from None


def _require_roots_dotenv(path: str, status: os.stat_result, name: str) -> None:
    """Whoever can edit or replace `.env` could otherwise choose what root installs and runs."""
    try:
        require_only_root_writes(status, path)
    except QueenError as error:
        raise SettingsError(
            "settings.dotenv_unsafe",
            f"root does not take {variable(name)} from {path}, which another user can change: "
            f"{error.message}",
            f"Set {variable(name)} in the environment, or pass {option(name)} to `queen`.",
        ) from None
