"""What an install recorded in a launcher: a JSON object, which is Python's spelling of it too."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from queen_app.app import App
from queen_manifests import documents, limits
from queen_manifests.errors import Unreadable

# Values for the launcher's variables, by name.
Record = dict[str, str]


def as_source(record: Record) -> str:
    # With ensure_ascii, a character above U+FFFF would become two, which Python does not join.
    text = json.dumps(record, indent=4, sort_keys=True, ensure_ascii=False)
    return f"RECORDED = {text.encode(errors='backslashreplace').decode()}"


def record_in(launcher: bytes) -> Record | None:
    """The launcher is read as text and never run. Return None if it has no sound record."""
    if found := re.search(rb"(?m)^RECORDED = (\{(?:\n    .*)*\n?\})$", launcher):
        with suppress(ValueError):
            document = documents.load(found[1], limits.LAUNCHER)
            return {name: documents.field(document, name, str) for name in document}
    return None


def record_of(app: App) -> Record:
    """A launcher that cannot be read is for an install to replace and for doctor to report."""
    with suppress(Unreadable):
        if found := app.beliefs.read(app.service_launcher, limits.LAUNCHER):
            return record_in(found.data) or {}
    return {}
