"""Where a probe fails for the way that it was run, work out how it should be."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app.settings import STATE_DIR
from queen_installer.gate.decide import Gate
from queen_installer.gate.hints import again_as
from queen_installer.master.errors import AS_THE_WORKERS, StateDenied
from queen_installer.site import probe
from queen_installer.site.releases import wrong_folder
from queen_installer.site.setup import SiteOptions, resolve
from queen_manifests.errors import CheckFailed, QueenError


def explained(gate: Gate, error: CheckFailed) -> CheckFailed:
    caller = gate.caller
    if not (caller.app.is_app or caller.given(STATE_DIR)):
        return CheckFailed(error.code, error.message, wrong_folder(caller.app).hint)
    if not isinstance(error, StateDenied) or gate.is_privileged:
        return error
    with suppress(QueenError, OSError):
        setup = resolve(gate, SiteOptions())
        user = setup.user if setup.service else gate.folder_owner
        # Only a user of the app's own: a setting can name anyone's folder.
        if user.uid == os.lstat(probe.locate(caller)).st_uid and not user.is_me:
            hint = f"Run it as that user: `{again_as(user.uid, caller)}`."
            return CheckFailed(error.code, error.message, hint)
    hint = f"{AS_THE_WORKERS} If it is another site's, change {STATE_DIR.variable} in .env."
    return CheckFailed(error.code, error.message, hint)
