"""How a long operation tells its user what is going on. Only `cli/` turns that into print."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


def _nothing(_: str) -> None:
    pass


class Reporter(NamedTuple):
    step: Callable[[str], None] = _nothing
    # What the user should know, though it fails nothing.
    note: Callable[[str], None] = _nothing
    # What a wait is still waiting for. It is called at every look.
    waiting: Callable[[str], None] = _nothing
    # A definition, exactly as it would be saved.
    show: Callable[[str], None] = _nothing


SILENT = Reporter()
