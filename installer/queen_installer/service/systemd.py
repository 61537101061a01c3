"""A systemd unit."""

from __future__ import annotations

import os
import re
from pathlib import Path

from queen_installer.master.timing import task_limit
from queen_installer.service.plan import Plan, require_text

# The app's jobs run in this unit too. MemoryDenyWriteExecute would break PHP's JIT, ProtectHome
# an app under /home, and a strict UMask a web server that reads what a job wrote.
_HARDENING = """\
NoNewPrivileges=yes
CapabilityBoundingSet=
PrivateDevices=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
LockPersonality=yes
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM
ProtectSystem=strict"""
MANAGED_FOLDERS = {"/run/": "RuntimeDirectory", "/var/lib/": "StateDirectory"}
_SHARED_TMP = ("/tmp/", "/var/tmp/")


def render(plan: Plan, writable: list[str]) -> str:
    preparation, state_access = _state_directory(plan)
    paths = _writable_paths(
        plan.app, [plan.storage, *_shared_folders(plan), state_access, *writable]
    )
    # A private /tmp would hide an app that lives there.
    used = (*paths, plan.launcher, plan.php, plan.install_path)
    needs_tmp = any(f"{os.path.realpath(path)}/".startswith(_SHARED_TMP) for path in used)
    lines = [
        f"# /etc/systemd/system/{plan.name}.service, from `queen service systemd`",
        "[Unit]",
        f"Description=Queen supervisor ({plan.name})",
        "Wants=network-online.target",
        "After=network-online.target",
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        "Type=exec",
        f"User={plan.user}",
        f"WorkingDirectory={_bare_path(plan.app)}",
        *(f"Environment={_word(f'{name}={value}')}" for name, value in plan.environment.items()),
        *preparation,
        "# Makes `systemctl start` fail if the engine was tampered with.",
        f"ExecStartPre={_command([plan.launcher, '--version'])}",
        f"ExecStart={_command(plan.command)}",
        "",
        "# The master exits with 0 after `terminate`, and must come back then too.",
        "Restart=always",
        "RestartSec=1",
        f"# SIGTERM goes to the master alone, which drains its workers for up to {plan.grace} s.",
        "KillMode=mixed",
        f"TimeoutStopSec={plan.stop_deadline}",
        "# One job that runs out of memory must not stop the others.",
        "OOMPolicy=continue",
        f"TasksMax={task_limit(plan.process_limit or 0)}",
        "IgnoreSIGPIPE=no",
        "",
        _HARDENING,
        "ReadWritePaths=/tmp /var/tmp" if needs_tmp else "PrivateTmp=yes",
        *(f"ReadWritePaths={_word(f'-{path}')}" for path in paths),
        f"ReadOnlyPaths={_word(f'-{plan.install_path}')}",
        "",
        "[Install]",
        "WantedBy=multi-user.target",
    ]
    return "\n".join(lines)


def prepares_state(plan: Plan) -> bool:
    """Is the state directory made with root's rights, whatever the service's user may write?"""
    return _state_directory(plan)[1] == plan.state_dir


def _shared_folders(plan: Plan) -> list[str]:
    """Deploy tools link folders such as storage/logs and public/uploads to a shared place."""
    patterns = {
        plan.app: ("*", "bootstrap/*", "public/*"),
        plan.storage: ("*", "app/*", "framework/*"),
    }
    found = (
        path for top, globs in patterns.items() for glob in globs for path in Path(top).glob(glob)
    )
    return sorted(str(path) for path in found if os.path.islink(path) and os.path.isdir(path))


def _writable_paths(app: str, others: list[str]) -> list[str]:
    """systemd drops a path below another before it follows links, and would lose a shared storage.

    So what is really outside the app is named by its real path, which no deploy changes.
    """
    inside = os.path.realpath(app) + "/"
    outside = [real for real in map(os.path.realpath, others) if not f"{real}/".startswith(inside)]
    require_text(*outside)
    return list(dict.fromkeys([app, *outside]))


def _state_directory(plan: Plan) -> tuple[list[str], str]:
    """Return the lines that make it, and the path that must be writable for them and for it."""
    for prefix, key in MANAGED_FOLDERS.items():
        name = plan.state_dir.removeprefix(prefix)
        # Only directly below: systemd would leave the folders in between to root.
        if name != plan.state_dir and re.fullmatch(r"[\w.-]+", name, re.ASCII):
            lines = [f"{key}={name}", f"{key}Mode=0700"]
            if key == "RuntimeDirectory":  # The last status is how a deploy sees the stop.
                lines.append("RuntimeDirectoryPreserve=yes")
            return lines, plan.state_dir
    parent = os.path.dirname(plan.state_dir)
    in_app = f"{parent}/".startswith((f"{plan.app}/", f"{plan.storage}/"))
    if not in_app and _only_root_writes(parent):
        make = ["/usr/bin/install", "-d", "-m", "00700", "-o", plan.user, plan.state_dir]
        return [f"ExecStartPre=+{_command(make)}"], plan.state_dir
    # Never as root where someone else could put a link in its place.
    make = ["/bin/mkdir", "-p", "-m", "u=rwx,go=,g-s", plan.state_dir]
    return [f"ExecStartPre={_command(make)}"], parent


def _only_root_writes(folder: str) -> bool:
    while True:
        if os.path.lexists(folder):
            status = os.lstat(folder)  # A link has mode 0777.
            if status.st_uid != 0 or status.st_mode & 0o022:
                return False
        if folder == os.path.dirname(folder):
            return True
        folder = os.path.dirname(folder)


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
