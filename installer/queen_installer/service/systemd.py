"""A systemd unit."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from queen_app.given import Given
from queen_installer.master.directory import spare_directory
from queen_installer.master.state import require_dedicated
from queen_installer.service import installed, sandbox
from queen_installer.service.plan import Plan, require_text
from queen_installer.service.site_state import is_chosen_by_root, only_root_writes
from queen_installer.service.unit import Unit, split
from queen_installer.system.users import User
from queen_installer.vendoring import vendor

MANAGED_FOLDERS = {"/run/": "RuntimeDirectory", "/var/lib/": "StateDirectory"}
MAKE_AS_ROOT = "/usr/bin/install"
_FIRST_LINE = "# From `queen service systemd`."


def render(plan: Plan, state_dir: str, writable: Sequence[str] | None) -> str:
    """With `writable`, even an empty one, the unit is hardened."""
    require_text(state_dir)
    require_dedicated(state_dir)
    preparation, state_access = _state_directory(plan, state_dir)
    launcher = _interpreted(plan)
    lines = [
        _FIRST_LINE,
        "[Unit]",
        f"Description=Queen supervisor ({plan.name})",
        "Wants=network-online.target",
        "# It starts last, and so stops before any database that jobs use.",
        "After=network-online.target multi-user.target",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        "Type=exec",
        f"User={plan.user}",
        f"WorkingDirectory={_bare_path(plan.app)}",
        *(f"Environment={_word(f'{name}={value}')}" for name, value in plan.environment.items()),
        *preparation,
        "# Makes `systemctl start` fail if the engine was tampered with.",
        f"ExecStartPre={_command([*launcher, '--version'])}",
        f"ExecStart={_command([*launcher, *plan.arguments])}",
        f"SyslogIdentifier={plan.name}",
        "",
        "# The master exits with 0 after `terminate`, and must come back then too.",
        "Restart=always",
        "RestartSec=1",
        "# SIGTERM goes to the master alone, which lets jobs finish.",
        "KillMode=mixed",
        f"TimeoutStopSec={plan.stop_deadline}",
        "# One job that runs out of memory must not stop the others.",
        "OOMPolicy=continue",
        "# As in a shell. The master keeps to its own process_limit.",
        "TasksMax=infinity",
        "IgnoreSIGPIPE=no",
        *([] if writable is None else _hardening(plan, [state_access, *writable])),
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "\n".join(lines) + "\n"


def kept_sandbox(existing: Unit | None) -> list[str] | None:
    """Return the writable folders of a unit that was given --hardened, or None for any other."""
    if not (existing and installed.read(existing.file).startswith(_FIRST_LINE.encode())):
        return None
    keys = installed.without_drop_ins(existing).keys
    paths = Given(keys.get("ReadWritePaths", ""), existing.file).parsed(split)
    return (
        [path[1:] for path in paths if path.startswith("-/")] if "ProtectSystem" in keys else None
    )


def prepares_state(plan: Plan, state_dir: str) -> bool:
    """Is the state directory made with root's rights, whatever the service's user may write?"""
    return "/bin/mkdir" not in _state_directory(plan, state_dir)[0][0].split()[0]


def _interpreted(plan: Plan) -> list[str]:
    """SELinux may forbid systemd to execute a file under /var/www, but not to start Python."""
    python = vendor.DEFAULT_PYTHON
    with suppress(OSError):
        if vendor.occupant(plan.launcher) == "ours":
            python = vendor.interpreter_of(plan.launcher)
        elif os.path.lexists(plan.launcher) or not plan.launcher.startswith(f"{plan.app}/"):
            return [plan.launcher]
    require_text(python)
    return [os.path.join("/", python), "-IS", plan.launcher]


def _hardening(plan: Plan, writable: list[str]) -> list[str]:
    box = sandbox.paths(plan, writable)
    require_text(*box.writable, *box.read_only)
    return [
        "",
        sandbox.RESTRICTIONS,
        "ReadWritePaths=/tmp /var/tmp" if box.needs_shared_tmp else "PrivateTmp=yes",
        *(f"ReadWritePaths={_word(f'-{path}')}" for path in box.writable),
        *(f"ReadOnlyPaths={_word(f'-{path}')}" for path in box.read_only),
    ]


def _state_directory(plan: Plan, path: str) -> tuple[list[str], str]:
    """Return the lines that make it, and the path that must be writable for them and for it."""
    parent = os.path.dirname(path)
    if _root_may_hand_over(plan, path):
        for prefix, key in MANAGED_FOLDERS.items():
            name = path.removeprefix(prefix)
            # Only directly below: systemd would leave the folders in between to root.
            if name != path and re.fullmatch(r"[\w.-]+", name, re.ASCII):
                lines = [f"{key}={name}", f"{key}Mode=0700"]
                if key == "RuntimeDirectory":  # The last status is how a deploy sees the stop.
                    lines.append("RuntimeDirectoryPreserve=yes")
                return lines, path
        in_app = f"{parent}/".startswith((f"{plan.app}/", f"{plan.settings.app.storage}/"))
        # Never as root where someone else could put a link in its place.
        if not in_app and only_root_writes(parent):
            make = [MAKE_AS_ROOT, "-d", "-m", "00700", "-o", plan.user, path]
            return [f"ExecStartPre=+{_command(make)}"], path
    make = ["/bin/mkdir", "-p", "-m", "u=rwx,go=,g-s", path]
    # Nor does a job's own choice of place open up the folder above it.
    is_open = not os.path.isdir(path) and is_chosen_by_root(plan, path)
    return [f"ExecStartPre={_command(make)}"], parent if is_open else path


def _root_may_hand_over(plan: Plan, path: str) -> bool:
    """Whoever can edit the app's .env must not choose which folder root gives away."""
    with suppress(OSError, ValueError):
        if os.lstat(path).st_uid == User.parse(plan.user).uid:
            return True
    return path == spare_directory(plan.settings.app) or is_chosen_by_root(plan, path)


def _command(words: list[str]) -> str:
    if re.search(r"""['"\\$]""", words[0]):
        # systemd refuses or mangles these in the program's own path, but not in an argument.
        words = ["/bin/sh", "-c", 'exec "$0" "$@"', *words]
    return " ".join(_word(word.replace("$", "$$")) for word in words)


def _word(text: str) -> str:
    text = text.replace("%", "%%")
    if re.fullmatch(r"[\w%/.,=+@-]+", text, re.ASCII):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _bare_path(path: str) -> str:
    """For a key that takes no quotes. A slash keeps a final space or backslash in the path."""
    return path.replace("%", "%%") + ("/" if path.endswith((" ", "\\")) else "")
