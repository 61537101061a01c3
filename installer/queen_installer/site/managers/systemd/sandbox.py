"""What `--hardened` forbids, and the folders that a hardened unit leaves writable."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from queen_app.app import STORAGE_VARIABLE, App
from queen_installer.site.managers.interface import Plan
from queen_installer.site.managers.systemd.syntax import Line, word, words
from queen_installer.site.managers.text import require_printable
from queen_installer.site.releases import site_folder
from queen_installer.system.paths import trail
from queen_installer.system.users import User

# The app's jobs run in this unit too. MemoryDenyWriteExecute would break PHP's JIT, ProtectHome=yes
# an app under /home, and a strict UMask a web server that reads what a job wrote.
RESTRICTIONS = """\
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
ProtectHome=read-only
ProtectSystem=strict"""
_SHARED_TMP, _OWN_TMP = "ReadWritePaths=/tmp /var/tmp", "PrivateTmp=yes"
KEYS = ("PrivateTmp", *(line.partition("=")[0] for line in RESTRICTIONS.splitlines()))


def is_ours(existing: list[Line]) -> bool:
    return {*RESTRICTIONS.splitlines()} <= {f"{line.key}={line.value}" for line in existing}


def is_our_line(line: Line, new: list[str]) -> bool:
    """Is it one that `lines` wrote? Any other is the user's own addition."""
    if f"{line.key}={line.value}" in (*RESTRICTIONS.splitlines(), *new, _SHARED_TMP, _OWN_TMP):
        return True
    is_ours = line.key == "ReadOnlyPaths" and "/queen-supervisor" in line.value
    return line.value.startswith(("-", '"-')) and (is_ours or line.key == "ReadWritePaths")


def writable_in(existing: list[Line]) -> list[str]:
    paths = (
        path for line in existing if line.key == "ReadWritePaths" for path in words(line.value)
    )
    return [path[1:].replace("%%", "%") for path in paths if path.startswith("-/")]


def lines(plan: Plan, asked: list[str]) -> list[str]:
    """The whole site is writable, not one release: workers outlive a switch of `current`."""
    wanted, trees = [site_folder(plan.app), *plan.shared, *asked], plan.trees
    # By real paths: systemd drops a path below another before it follows links.
    real = list(dict.fromkeys(map(os.path.realpath, wanted)))
    # One mount for each tree, as a rename cannot cross from one mount to another.
    writable = [path for path in real if not any(path.startswith(f"{top}/") for top in real)]
    # A private /tmp would hide an app that lives there.
    used = map(os.path.realpath, (*writable, *trees, plan.launcher, plan.php))
    needs_tmp = any(f"{path}/".startswith(("/tmp/", "/var/tmp/")) for path in used)
    require_printable(*writable, *trees)
    return [
        *RESTRICTIONS.splitlines(),
        _SHARED_TMP if needs_tmp else _OWN_TMP,
        *(f"ReadWritePaths={word(f'-{path}')}" for path in sorted(writable)),
        *(f"ReadOnlyPaths={word(f'-{path}')}" for path in (*trees, plan.launcher)),
    ]


def shared_folders(app: App, user: str) -> list[str]:
    """Return where a deploy tool has linked folders such as public/uploads, and a SQLite file.

    What the service's user made does not count, or a job would choose its own sandbox.
    """
    uid = None
    with suppress(ValueError):
        uid = User.parse(user).uid

    def is_trusted(link: Path) -> bool:
        return uid not in trail(str(link)).links.values()

    top, storage = Path(app.path), Path(app.path, app.storage_as_written)
    env_file = app.env_content if STORAGE_VARIABLE not in app.environ else None
    is_jobs_choice = env_file and env_file.status.st_uid == uid and storage != top / "storage"
    found = [path for pattern in ("*", "bootstrap/*", "public/*") for path in top.glob(pattern)]
    folders = []
    if is_trusted(storage) and not is_jobs_choice:
        folders.append(storage)
        found += [path for each in ("*", "app/*", "framework/*") for path in storage.glob(each)]
    links = [path for path in (*found, *top.glob("database/*")) if os.path.islink(path)]
    for link in filter(is_trusted, links):
        if os.path.isdir(link):
            folders.append(link)
        elif link.parent.name == "database":  # SQLite writes its journal beside the real file.
            folders.append(Path(os.path.realpath(link)).parent)
    return sorted(map(os.path.realpath, folders))
