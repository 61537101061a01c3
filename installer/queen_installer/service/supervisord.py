"""A supervisord program section."""

from __future__ import annotations

import re
import shlex

from queen_installer.service.plan import Plan


def render(plan: Plan) -> str:
    lines = [
        f"; /etc/supervisor/conf.d/{plan.name}.conf, from `queen service supervisord`",
        f"[program:{plan.name}]",
        *(f"{key}={value.replace('%', '%%')}" for key, value in _start(plan).items()),
        f"user={plan.user}",
        "autostart=true",
        "; The master exits with 0 after `terminate`, and must come back then too.",
        "autorestart=true",
        "startsecs=1",
        "startretries=1000000",
        f"; SIGTERM goes to the master alone, which drains its workers for up to {plan.grace} s.",
        "stopsignal=TERM",
        "stopasgroup=false",
        "killasgroup=true",
        f"stopwaitsecs={plan.stop_deadline}",
        "redirect_stderr=true",
    ]
    return "\n".join(lines)


def _start(plan: Plan) -> dict[str, str]:
    # `directory` and `environment` have no escapes, so what they cannot hold is left to a shell.
    awkward = r"\s[;#]|\s$"
    if re.search(awkward, plan.app) or any(
        re.search(rf"{awkward}|['\"]", value) for value in plan.environment.values()
    ):
        exports = [["export", f"{name}={value}"] for name, value in plan.environment.items()]
        steps = [["cd", plan.app], *exports, ["exec", *plan.command]]
        return {"command": _command(["/bin/sh", "-c", " && ".join(map(shlex.join, steps))])}
    keys = {"command": _command(plan.command), "directory": plan.app}
    if plan.environment:
        keys["environment"] = ",".join(f'{k}="{v}"' for k, v in plan.environment.items())
    return keys


def _command(words: list[str]) -> str:
    """After a space, `;` or `#` begins a comment even inside quotes. Closing them parts the two."""
    return re.sub(r"(?<=\s)(?=[;#])", "''", shlex.join(words))
