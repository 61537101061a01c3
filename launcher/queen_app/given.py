"""A setting as it is declared, and its value with the place that gave it."""

from __future__ import annotations

import os
from enum import Enum

from queen_manifests.errors import SettingsError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Generic, TypeVar

    T = TypeVar("T", covariant=True)
    U = TypeVar("U")
else:
    T = None

    class Generic:  # Importing `typing` would cost a tenth of a launch.
        __class_getitem__ = classmethod(lambda cls, _: cls)


class Source(Enum):
    OPTION = "option"
    VARIABLE = "variable"
    ENV_FILE = "env file"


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
        in_env_file: bool = False,
        option_only: bool = False,
    ) -> None:
        self.name = name
        self.parse = parse
        self.metavar = metavar
        self.meaning = meaning
        self.option = f"--{name.replace('_', '-')}"
        self.variable = f"QUEEN_SUPERVISOR_{variable or name.upper()}"
        self.in_env_file = in_env_file
        self.option_only = option_only


class Given(Generic[T]):
    """`origin` is for people to read. Code asks `source`."""

    def __init__(
        self, value: T, origin: str, source: Source = Source.OPTION, folder: str = ""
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
