"""Where a probe fails for the way that it was run, work out how it should be."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app.settings import STATE_DIR, Settings
from queen_installer.gate.hints import again_as
from queen_installer.master.errors import StateDenied
from queen_installer.site.model import SiteOptions, resolve
from queen_installer.site.releases import wrong_folder
from queen_manifests.errors import CheckFailed, QueenError


def explained(caller: Settings, error: CheckFailed) -> CheckFailed:
    if not (caller.app.is_app or caller.given(STATE_DIR)):
        return CheckFailed(error.code, error.message, wrong_folder(caller.app).hint)
    with suppress(QueenError, OSError):
        site = resolve(caller, SiteOptions()) if isinstance(error, StateDenied) else None
        # Only a user whom the rule for root gives too: a setting can name anyone's folder.
        if site and site.user.uid == os.lstat(site.state_dir).st_uid != os.geteuid():
            hint = f"Run it as that user: `{again_as(site.user.uid, caller)}`."
            return CheckFailed(error.code, error.message, hint)
    if isinstance(error, StateDenied):
        hint = f"{error.hint} If it is another site's, change {STATE_DIR.variable} in .env."
        return CheckFailed(error.code, error.message, hint)
    return error
