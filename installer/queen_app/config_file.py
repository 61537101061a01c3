"""The values in `config/queen.php`: a literal, `env()`, `storage_path()` or `base_path()`."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache

from queen_app import php
from queen_app.given import Setting
from queen_manifests.errors import SettingsError

MAX_DEPTH = 8


@lru_cache(maxsize=1)
def _returned(data: bytes) -> php.Tokens:
    return php.returned(php.parse(data))


def lookup(data: bytes, setting: Setting[object], env: Callable[[str], str], where: str) -> str:
    """Return the setting's text, or "" if it has none. A path may be relative to the app."""
    section, _, key = setting.config_key.partition(".")
    try:
        if not php.may_set(data, key):
            return ""
        array = php.item(_returned(data), section)
        expression = None if array is None else php.item(array, key)
        return "" if expression is None else _value(expression, setting, env, 0).strip()
    except ValueError as error:
        raise SettingsError(
            "settings.config",
            f"cannot read {setting.config_key} from {where}: {error}",
            "This file is read as text and never run. Have it return a plain array, and write "
            "that value as a string, null or env('NAME').",
        ) from None


def _value(
    expression: php.Tokens, setting: Setting[object], env: Callable[[str], str], depth: int
) -> str:
    expression = php.without_string_cast(expression)
    if len(expression) == 1:
        if php.is_word(expression[0], "null"):
            return ""
        if (text := php.string(expression[0])) is not None:
            return text
    function, arguments = php.call(expression) or ("", [])
    first = php.string(arguments[0][0]) if arguments and len(arguments[0]) == 1 else None
    if first and function == "env" and len(arguments) <= 2 and depth < MAX_DEPTH:
        default: php.Tokens = arguments[1] if arguments[1:] else ["null"]
        return env(first) or _value(default, setting, env, depth + 1)
    if first and function == "base_path" and len(arguments) == 1:
        return first.lstrip("/") or "."
    if first and function == "storage_path" and len(arguments) == 1:
        if first == setting.stock_folder:
            return ""
        return os.path.join(env("LARAVEL_STORAGE_PATH") or "storage", first.lstrip("/"))
    raise ValueError("its value is computed by PHP")
