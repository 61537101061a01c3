"""Commands for hints. Each runs as the user that it is meant for, whoever types it."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence

from queen_app.given import Place
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_installer.system.users import User, is_root


def as_user(uid: int, words: Sequence[str]) -> str:
    """Whoever reached this command by sudo may type the next one as themselves again. Root may
    also be in a shell of `sudo -i`, so it is never left to be the one who runs another's command.
    """
    typist = os.environ.get("SUDO_UID", str(os.geteuid()))
    if typist == str(uid) and (uid == 0 or not is_root()):
        return shlex.join(words)
    name = User.of(uid).name
    user = ["-u", f"#{name}" if name.isdigit() else name] if uid else []
    return shlex.join(["sudo", *user, *words])


def again_as(uid: int, caller: Settings) -> str:
    """Return this very command. sudo drops the caller's variables, so they become options."""
    words = list(sys.argv)
    for setting in (APP_DIR, STATE_DIR):
        if (found := caller.given(setting)) and found.source is Place.VARIABLE:
            words += [setting.option, found.value]
    return as_user(uid, words)
