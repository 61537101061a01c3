"""A supervisord program section."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress

from queen_installer.service.account import environment_of
from queen_installer.service.plan import Plan, require_text
from queen_installer.service.unit import UNKNOWN
from queen_installer.system.users import User

# supervisord has no word for "never give up". Each try waits a second longer than the last.
ENDLESS_RETRIES = 1_000_000
# supervisord has no drop-ins, so these pass from a program to the one that replaces it.
KEPT_KEYS = re.compile(r"umask|std(out|err)_\w+")


def render(plan: Plan) -> str:
    before = plan.existing.keys if plan.existing else {}
    kept = {k: v for k, v in before.items() if KEPT_KEYS.fullmatch(k) and UNKNOWN not in v}
    keys = _start(plan) | kept
    require_text(*keys.values())
    lines = [
        "; From `queen service supervisord`.",
        f"[program:{plan.name}]",
        *(f"{key}={value.replace('%', '%%')}" for key, value in keys.items()),
        f"user={plan.user}",
        "autostart=true",
        "; It starts after, and stops before, a database that supervisord also runs.",
        "priority=9999",
        "; The master exits with 0 after `terminate`, and must come back then too.",
        "autorestart=true",
        "startsecs=1",
        f"startretries={ENDLESS_RETRIES}",
        "; SIGTERM goes to the master alone, which lets jobs finish.",
        "stopsignal=TERM",
        "stopasgroup=false",
        "killasgroup=true",
        f"stopwaitsecs={plan.stop_deadline}",
        "redirect_stderr=true",
    ]
    return "\n".join(lines) + "\n"


def _start(plan: Plan) -> dict[str, str]:
    command, environment = [plan.launcher, *plan.arguments], plan.environment
    with suppress(ValueError):  # supervisord changes the user, but leaves root's HOME.
        environment = environment_of(User.parse(plan.user), environment)
    # `directory` and `environment` have no escapes, so what they cannot hold is left to a shell.
    awkward = r"\s[;#]|\s$"
    if re.search(awkward, plan.app) or any(
        re.search(rf"{awkward}|['\"]", value) for value in environment.values()
    ):
        exports = [["export", f"{name}={value}"] for name, value in environment.items()]
        steps = [["cd", plan.app], *exports, ["exec", *command]]
        return {"command": _command(["/bin/sh", "-c", " && ".join(map(shlex.join, steps))])}
    keys = {"command": _command(command), "directory": plan.app}
    if environment:
        keys["environment"] = ",".join(f'{k}="{v}"' for k, v in environment.items())
    return keys


def _command(words: list[str]) -> str:
    """After a space, `;` or `#` begins a comment even inside quotes. Closing them parts the two."""
    return re.sub(r"(?<=\s)(?=[;#])", "''", shlex.join(words))
