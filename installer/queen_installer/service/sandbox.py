"""What `--hardened` forbids, and the folders that a hardened unit leaves writable."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from queen_app.app import STORAGE_VARIABLE
from queen_installer.service.plan import Plan
from queen_installer.service.site import site_folder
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
_MOST_LINKS = 40
_SHARED_TMP = ("/tmp/", "/var/tmp/")


class Paths(NamedTuple):
    writable: list[str]
    read_only: list[str]
    needs_shared_tmp: bool


def paths(plan: Plan, asked: list[str]) -> Paths:
    """The whole site is writable, not one release: workers outlive a switch of `current`."""
    settings = plan.settings
    app = settings.app
    wanted = [site_folder(plan.app), *_outside(plan), *asked]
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


def _outside(plan: Plan) -> list[str]:
    """Deploy tools link folders such as public/uploads, and a SQLite file, to a shared place.

    What the service's user made does not count, or a job would choose its own sandbox.
    """
    app, uid = plan.settings.app, None
    with suppress(ValueError):
        uid = User.parse(plan.user).uid

    def is_trusted(link: Path) -> bool:
        """So must be each link on its way, and at its far end."""
        hops = 0
        while os.path.islink(link) and (hops := hops + 1) < _MOST_LINKS:
            if link.lstat().st_uid == uid:
                return False
            link = Path(os.path.realpath(link.parent), os.readlink(link))
            if any(os.path.islink(up) and up.lstat().st_uid == uid for up in link.parents):
                return False
        return True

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
    return sorted(map(str, folders))
