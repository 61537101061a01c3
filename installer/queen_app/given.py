"""A setting as it is declared, and its value with the place that gave it."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import Enum
from typing import Generic, TypeVar

from queen_manifests.errors import SettingsError

T = TypeVar("T", covariant=True)
U = TypeVar("U")


class Place(Enum):
    OPTION = "option"
    VARIABLE = "variable"
    ENV_FILE = "env file"
    CONFIG = "config/queen.php"


class Setting(Generic[T]):
    """All that is known of one setting. `parse` raises ValueError."""

    def __init__(
        self,
        name: str,
        parse: Callable[[str], T],
        metavar: str,
        meaning: str,
        *,
        variable: str = "",
        not_in_env_file: str = "",
        config_key: str = "",
        stock_folder: str = "",
    ) -> None:
        """`not_in_env_file` says why not. `stock_folder` is Queen's own value, inside storage."""
        self.name = name
        self.parse = parse
        self.metavar = metavar
        self.meaning = meaning
        self.option = f"--{name.replace('_', '-')}"
        self.variable = f"QUEEN_SUPERVISOR_{variable or name.upper()}"
        self.not_in_env_file = not_in_env_file
        self.config_key = config_key
        self.stock_folder = stock_folder


class Given(Generic[T]):
    """`origin` is for people to read. Code asks `source`."""

    def __init__(
        self, value: T, origin: str, source: Place = Place.OPTION, folder: str = ""
    ) -> None:
        self.value = value
        self.origin = origin
        self.source = source
        self.folder = folder

    @property
    def path(self) -> str:
        """A path in one of the app's files is relative to the app."""
        return os.path.join(self.folder, str(self.value))

    def parsed(self: Given[str], parse: Callable[[str], U]) -> U:
        try:
            return parse(self.value)
        except ValueError as error:
            raise self.invalid(str(error)) from None

    def invalid(self, reason: str, hint: str = "Correct that setting.") -> SettingsError:
        return SettingsError("settings.invalid", f"{self.origin}: {reason}", hint)
