"""Laravel's cached configuration, which outranks the env file. It is read as text, never run."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from queen_app.app import App
from queen_app.settings import STATE_DIR
from queen_manifests import limits
from queen_manifests.errors import QueenError, SettingsError

LIMIT = 16 * limits.MIB
# As PHP's var_export() writes it: two spaces for each level, and a string in single quotes.
_SECTION = b"\n  'queen' =>"
_LINE = re.compile(rb"\n      'state_directory' => '([^'\\]*(?:\\.[^'\\]*)*)',")


def state_directory(app: App) -> str | None:
    """Return None if there is no cache, or if Queen has no part in it."""
    if not (cache := app.beliefs.read(app.config_cache, LIMIT)):
        return None
    if len(cache.data) > LIMIT:
        hint = "Name the state directory with --state-dir, or deploy with no cached configuration."
        raise SettingsError("settings.config", limits.too_large(cache.path, LIMIT), hint)
    section = cache.data.replace(b"\r", b"\n").partition(_SECTION)[2].partition(b"\n  )")[0]
    if not (found := _LINE.search(section)):
        return None
    app.beliefs.vet(cache, STATE_DIR.variable)
    path = os.fsdecode(re.sub(rb"\\(.)", rb"\1", found[1]))
    return os.path.normpath(os.path.join(app.path, path)) if path.isprintable() and path else None


def is_behind(release: App, state_dir: str) -> bool:
    with suppress(QueenError):  # An abandoned release may be damaged.
        cached = state_directory(release)
        return cached is not None and os.path.realpath(cached) != os.path.realpath(state_dir)
    return False
