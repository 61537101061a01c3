"""Whether a definition that is there may be replaced or removed, with nothing lost."""

from __future__ import annotations

import os
import re
import shutil

from queen_installer.service import installed, read_supervisord, sandbox
from queen_installer.service.account import LOGIN_VARIABLES
from queen_installer.service.plan import CARRIED_VARIABLES, Plan
from queen_installer.service.supervisord import KEPT_KEYS
from queen_installer.service.unit import Unit
from queen_manifests.errors import SettingsError

# The keys that a new definition decides, or keeps.
_DECIDED = re.compile(
    r"Type|User|WorkingDirectory|ExecStart|After|SyslogIdentifier|(State|Runtime)Directory\w*"
    r"|Restart\w*|StartLimit\w*|Kill\w+|SendSIGHUP|WatchdogSec|TimeoutStopSec|OOMPolicy|TasksMax"
    r"|IgnoreSIGPIPE|PrivateTmp|Read(Write|Only)Paths|"
    + "|".join(line.partition("=")[0] for line in sandbox.RESTRICTIONS.splitlines())
    + r"|command|directory|environment|user|auto(re)?start|priority|start(secs|retries)|exitcodes"
    r"|stop(signal|asgroup|waitsecs)|killasgroup|redirect_stderr|process_name|numprocs|"
    + KEPT_KEYS.pattern
)
_PLAIN_STARTERS = re.compile(r"(ba|da)?sh|env|(php|python)[\d.]*")


def require_own_file(existing: Unit) -> None:
    if existing.group:
        message = f"{existing.name} is in the group {existing.group}, which changes only as a whole"
        raise _foreign(message, "Take it out of that group")
    if existing.manager == "supervisord":
        sections = read_supervisord.sections(installed.read(existing.file)).sections()
        if len(sections) > 1:
            message = f"{existing.file} defines other things besides {existing.name}"
            raise _foreign(message, "Move that program to a file of its own")


def require_nothing_lost(existing: Unit, plan: Plan) -> None:
    for key, file in existing.overrides:
        if key in ("ExecStart", "WorkingDirectory") or (
            key == "User" and existing.user != plan.user
        ):
            message = f"{file} sets {key}, which would override a new definition"
            raise _foreign(message, "Remove that line")
    own = installed.without_drop_ins(existing)
    names = own._replace(environment_files=()).own_environment
    variables = [name for name in names if name not in CARRIED_VARIABLES + LOGIN_VARIABLES]
    if lost := [*variables, *_lost_keys(own), *_lost_words(own)]:
        message = f"{own.file} has {', '.join(lost)}, which a new definition would lose"
        place = "a variable to the app's .env"
        if own.manager == "systemd":
            place = f"it to a drop-in with `sudo systemctl edit {own.name}`"
        raise _foreign(message, f"Remove that, or move {place}")


def is_as_planned(plan: Plan) -> bool:
    """Does a pasted program say what the user has just asked for? Its panel may add more."""
    if not (unit := plan.existing):
        return False
    php = shutil.which(unit.php or "php", path=unit.environment["PATH"]) or unit.php
    deadline = unit.keys.get("stopwaitsecs", "")
    return (
        (unit.launcher, unit.app, php, unit.user) == (plan.launcher, plan.app, plan.php, plan.user)
        and plan.environment.items() <= unit.environment.items()
        and deadline.isdecimal()
        and float(deadline) >= plan.stop_deadline
    )


def _lost_keys(own: Unit) -> list[str]:
    harmless = {"Group": own.user, "StandardOutput": "journal", "StandardError": "journal"}
    if b"rom `queen service" in installed.read(own.file):  # Then we wrote those commands.
        harmless["ExecStartPre"] = own.keys.get("ExecStartPre", "")
    keys = [k for k, v in own.keys.items() if not _DECIDED.fullmatch(k) and harmless.get(k) != v]
    return [f"{key}=" for key in (*keys, *["EnvironmentFile"] * bool(own.environment_files))]


def _lost_words(own: Unit) -> list[str]:
    """Such as `nice` before the launcher, or the engine's own configuration file."""
    first = os.path.basename(own.words[0])
    is_plain = _PLAIN_STARTERS.fullmatch(first) or first == os.path.basename(own.launcher or "")
    return [*[f"the command {first}"] * (not is_plain), *({"--config"} & {*own.words})]


def _foreign(message: str, remedy: str) -> SettingsError:
    return SettingsError("service.foreign", message, f"{remedy}, and run this again.")
