"""Write a program. Of the one that it replaces, every key that is not ours to manage is kept."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress

from queen_installer.site.managers.interface import MASK, Plan, require_plain_command
from queen_installer.site.managers.supervisord.files import PAIR
from queen_installer.site.managers.supervisord.program import ENDLESS_RETRIES, Program
from queen_installer.site.managers.text import UNKNOWN
from queen_installer.system.users import User

# Keys that we may leave out, and that would undo one that we write.
_UNDOING = ("directory", "environment", "exitcodes", "numprocs")
# `directory` and `environment` have no escapes, so what they cannot hold is left to a shell.
_AWKWARD = r"\s[;#]|\s$"


def render(plan: Plan, log_file: str | None) -> str:
    """Return the program's text.

    supervisord writes a log as root, and for all to read. So `log_file` is in a folder of root's
    that only the service's group can enter. With no such folder, AUTO gives a file that only root
    can read, and that stays so if it is never rotated.
    """
    before = plan.existing if isinstance(plan.existing, Program) else None
    written = {k: v for k, v in before.written.items() if k not in plan.dropped} if before else {}
    lines = [
        *(f"{key}={value}" for key, value in _start(plan, before).items()),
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
        f"stdout_logfile={written.get('stdout_logfile', log_file or 'AUTO')}",
    ]
    if lines[-1].endswith("=AUTO"):
        lines.append("stdout_logfile_backups=0")
    if plan.hides_kept_lines:
        written = dict.fromkeys(written, MASK)
    managed = {*_UNDOING, *(line.partition("=")[0] for line in lines)}
    if kept := [f"{k}={v}".replace("\n", "\n  ") for k, v in written.items() if k not in managed]:
        lines += ["; Kept from the program that was here.", *kept]
    return "\n".join(["; From `queen service supervisord`.", f"[program:{plan.name}]", *lines, ""])


def _start(plan: Plan, before: Program | None) -> dict[str, str]:
    """Return the keys' values as they are to be written."""
    pairs = re.finditer(PAIR, before.written.get("environment", "") if before else "")
    kept = {pair[1]: f"{pair[1]}={MASK}" if plan.is_masked else pair[0] for pair in pairs}
    variables: dict[str, str | None] = {}
    with suppress(ValueError):  # supervisord changes the user, but leaves root's HOME.
        login = User.parse(plan.user).login_variables
        is_same_user = before is not None and before.user == plan.user
        variables |= {k: v for k, v in login.items() if not (is_same_user and k in kept)}
    if before:
        unknown = [name for name, value in before.command.variables.items() if UNKNOWN in value]
        require_plain_command(before.files[0], [*before.command.additions, *unknown])
        variables |= {k: MASK if plan.is_masked else v for k, v in before.command.variables.items()}
    variables |= plan.variables
    kept = {name: pair for name, pair in kept.items() if name not in variables}
    values = {name: value for name, value in sorted(variables.items()) if value is not None}

    command = [plan.launcher, *plan.arguments]
    if re.search(_AWKWARD, plan.app) or any(
        re.search(rf"{_AWKWARD}|['\"]", v) for v in values.values()
    ):
        exports = [["export", f"{name}={value}"] for name, value in values.items()]
        steps = [["cd", plan.app], *exports, ["exec", *command]]
        keys = {"command": _command(["/bin/sh", "-c", " && ".join(map(shlex.join, steps))])}
    else:
        keys = {"command": _command(command), "directory": plan.app.replace("%", "%%")}
        kept |= {name: f'{name}="{value}"'.replace("%", "%%") for name, value in values.items()}
    environment = ",".join(pair.replace("\n", "\n  ") for _, pair in sorted(kept.items()))
    return keys | ({"environment": environment} if environment else {})


def _command(words: list[str]) -> str:
    """After a space, `;` or `#` begins a comment even inside quotes. Closing them parts the two."""
    return re.sub(r"(?<=\s)(?=[;#])", "''", shlex.join(words)).replace("%", "%%")
