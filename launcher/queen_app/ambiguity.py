"""Apps in which Laravel may read a setting from a file that we would not."""

from __future__ import annotations

import os

from queen_app.app import App
from queen_app.given import Setting
from queen_app.settings import PIN, Settings
from queen_host.files import read_optional
from queen_manifests import limits
from queen_manifests.errors import SettingsError

_MOVERS = ("useEnvironmentPath", "loadEnvironmentFrom", "useConfigPath")


def require_one_env_file(settings: Settings, used: tuple[Setting[object], ...]) -> None:
    """With APP_ENV in `.env` alone, artisan loads `.env`, but `config:cache` loads both files."""
    app = settings.app
    if app.environ.get("APP_ENV") or not _has_other_env_files(app):
        return
    name = app.from_env_file("APP_ENV")
    other = App(app.path, {**app.environ, "APP_ENV": name})
    for setting in used:
        if other.env_file == app.env_file or settings.given(setting):
            continue
        if other.from_env_file(setting.variable) not in ("", app.from_env_file(setting.variable)):
            raise SettingsError(
                "settings.ambiguous",
                f"{other.env_file} sets {setting.variable} differently from {app.env_file}, and "
                "Laravel uses one or the other depending on whether its configuration is cached",
                "Give both files the same value, or set APP_ENV in the environment of this "
                "command and of the service.",
            )


def require_usual_places(settings: Settings) -> None:
    """Only PHP can follow these calls, so a pin in the files that they name would be missed."""
    found = read_optional(os.path.join(settings.app.path, "bootstrap/app.php"), limits.PHP)
    named = [name for name in _MOVERS if found and name.lower().encode() in found.data.lower()]
    if not (found and named):
        return
    from queen_app import php

    try:
        words = php.words(php.parse(found.data))
    except ValueError:
        words = [name.lower() for name in named]
    if called := [name for name in named if name.lower() in words]:
        raise SettingsError(
            "settings.ambiguous",
            f"{found.path} calls {called[0]}(), so the app may keep a pin where only PHP finds it",
            f"Run `queen lock` and commit the lock, or pass the pin as {PIN.option}.",
        )


def _has_other_env_files(app: App) -> bool:
    return any(name.startswith(".env.") and name != ".env.example" for name in os.listdir(app.path))
