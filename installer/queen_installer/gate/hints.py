"""Commands for hints. Each runs as the user that it is meant for, whoever types it."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence

from queen_app.given import Place
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_installer.gate.drop import started_as
from queen_installer.system.origin import BIN_QUEEN
from queen_installer.system.paths import trail
from queen_installer.system.users import User


def typist() -> int:
    """Return who typed this command, before any sudo."""
    before = os.environ.get("SUDO_UID", "")
    return int(before) if before.isdecimal() else started_as()


def as_user(uid: int, words: Sequence[str]) -> str:
    """Return a command line that runs as `uid`.

    Whoever reached this command by sudo may type the next one as themselves again. Root may also be
    in a shell of `sudo -i`, so it is never left to be the one who runs another's command.
    """
    if typist() == uid and (uid == 0 or started_as() != 0):
        return shlex.join(words)
    name = User.of(uid).name
    user = ["-u", f"#{name}" if name.isdigit() else name] if uid else []
    return shlex.join(["sudo", *user, *words])


def as_now(words: Sequence[str]) -> str:
    """Return a command line that runs as this one was started."""
    return as_user(started_as(), words)


def again_as(uid: int, caller: Settings) -> str:
    """Return this very command. sudo drops the caller's variables, so they become options."""
    words = ["queen" if BIN_QUEEN else sys.argv[0], *sys.argv[1:]]
    for setting in (APP_DIR, STATE_DIR):
        if (found := caller.given(setting)) and found.source is Place.VARIABLE:
            words += [setting.option, found.value]
    return as_user(uid, words)


def is_fit_for(sudo: str) -> bool:
    """Say whether a hint may name this program after `sudo`, which may be empty.

    Root is never told to run a file that anyone but the person typing can change.
    """
    is_roots = sudo == "sudo " or (not sudo and started_as() == 0)
    if not (is_roots and BIN_QUEEN):
        return True
    # Someone whose sudo reached only another user may have no root, and an admin then types it.
    uid = typist() if started_as() in (0, typist()) else 0
    return not trail(BIN_QUEEN).writers_besides(0, uid)


def from_the_app(hint: str) -> str:
    """Pass on a hint that one of the app's programs gave, unless root would be the one to obey."""
    return "" if started_as() == 0 else hint


def change_of_user() -> str:
    """Return a sentence for a refusal that root would not have met, or else nothing."""
    if started_as() == os.geteuid():
        return ""
    return f"Root did this as {User.of(os.geteuid()).name}, who needs that access. "
