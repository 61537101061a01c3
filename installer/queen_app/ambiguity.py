"""Apps in which Laravel may read a setting from a file that we would not."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app import php
from queen_app.app import STORAGE_VARIABLE, App
from queen_app.given import Setting
from queen_app.settings import PIN, Settings
from queen_manifests import limits
from queen_manifests.errors import SettingsError

_MOVERS = ("useEnvironmentPath", "loadEnvironmentFrom", "useConfigPath")


def require_one_env_file(settings: Settings, used: tuple[Setting[object], ...]) -> None:
    """With APP_ENV in `.env` alone, artisan loads `.env`, but `config:cache` loads both files."""
    app = settings.app
    if app.environ.get("APP_ENV") or not _has_other_env_files(app):
        return
    environ = {**app.environ, "APP_ENV": app.from_env_file("APP_ENV")}
    cached = Settings(settings.options, environ)
    plain = Settings(settings.options, app.environ)
    theirs, ours = _values(cached, used), _values(plain, used)
    if differing := [name for name, values in theirs.items() if values - ours[name]]:
        raise SettingsError(
            "settings.ambiguous",
            f"{cached.app.env_file} gives {differing[0]} another value than {app.env_file}, and "
            "Laravel uses one or the other depending on whether its configuration is cached",
            "Give both files the same value, or set APP_ENV in the environment of this command "
            "and of the service.",
        )


def _values(settings: Settings, used: tuple[Setting[object], ...]) -> dict[str, set[object]]:
    storage = settings.app.env(STORAGE_VARIABLE)
    values: dict[str, set[object]] = {STORAGE_VARIABLE: {storage} if storage else set()}
    for setting in used:
        found = settings.pins() if setting is PIN else [settings.get(setting)]
        values[setting.variable] = {given.value for given in found if given}
    return values


def require_usual_places(settings: Settings) -> None:
    """Only PHP can follow these calls, so a pin in the files that they name would be missed."""
    if called := _calls(settings.app, _MOVERS):
        raise SettingsError(
            "settings.ambiguous",
            f"{called}, so the app may keep a pin where only PHP finds it",
            f"If it has a pin, pass that as {PIN.option}. If it has none, run `queen lock` on your "
            "own machine and commit the lock.",
        )


def require_usual_storage(app: App) -> None:
    if not app.env(STORAGE_VARIABLE) and (called := _calls(app, ("useStoragePath",))):
        message = f"{called}, so only PHP knows where its storage is"
        raise SettingsError(
            "settings.ambiguous", message, f"Set {STORAGE_VARIABLE} to that folder."
        )


def _calls(app: App, functions: tuple[str, ...]) -> str | None:
    found = app.beliefs.read(os.path.join(app.path, "bootstrap/app.php"), limits.PHP)
    named = [name for name in functions if found and name.lower().encode() in found.data.lower()]
    if not (found and named):
        return None
    with suppress(ValueError):  # If it cannot be parsed, the name may not be in a comment.
        words = php.words(php.parse(found.data))
        named = [name for name in named if name.lower() in words]
    return f"{found.path} calls {named[0]}()" if named else None


def _has_other_env_files(app: App) -> bool:
    return any(name.startswith(".env.") and name != ".env.example" for name in os.listdir(app.path))
