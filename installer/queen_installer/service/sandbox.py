"""What `--hardened` forbids, and the folders that a hardened unit leaves writable."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from queen_installer.service.plan import Plan
from queen_installer.service.site import site_folder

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
_SHARED_TMP = ("/tmp/", "/var/tmp/")


class Paths(NamedTuple):
    writable: list[str]
    read_only: list[str]
    needs_shared_tmp: bool


def paths(plan: Plan, asked: list[str]) -> Paths:
    """The whole site is writable, not one release: workers outlive a switch of `current`."""
    settings = plan.settings
    app = settings.app
    wanted = [site_folder(plan.app), app.storage, *_linked(app.path, app.storage), *asked]
    # By real paths: systemd drops a path below another before it follows links.
    real = list(dict.fromkeys(map(os.path.realpath, wanted)))
    # One mount for each tree, as a rename cannot cross from one mount to another.
    writable = [path for path in real if not any(path.startswith(f"{top}/") for top in real)]
    trees = [
        os.path.join(plan.app, os.path.relpath(tree, app.path))
        if tree.startswith(f"{app.path}/")
        else tree
        for tree in settings.trees()
    ]
    # A private /tmp would hide an app that lives there.
    used = map(os.path.realpath, (*writable, *trees, plan.launcher, plan.php))
    needs_tmp = any(f"{path}/".startswith(_SHARED_TMP) for path in used)
    return Paths(writable, [*trees, plan.launcher], needs_tmp)


def _linked(app: str, storage: str) -> list[str]:
    """Deploy tools link folders such as public/uploads, and a SQLite file, to a shared place."""
    patterns = {app: ("*", "bootstrap/*", "public/*"), storage: ("*", "app/*", "framework/*")}
    found = [path for top, globs in patterns.items() for g in globs for path in Path(top).glob(g)]
    folders = [str(path) for path in found if os.path.islink(path) and os.path.isdir(path)]
    # SQLite writes its journal beside the real file.
    databases = [path for path in Path(app).glob("database/*") if os.path.islink(path)]
    return sorted([*folders, *(os.path.dirname(os.path.realpath(path)) for path in databases)])
