"""The web server's user. Jobs and web requests write the same files, so it often runs both."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from queen_app.app import App
from queen_installer.system.users import User

# Who runs PHP for the web server on Debian, Red Hat and Arch.
NAMES = ("www-data", "apache", "nginx", "http")
_ACL_USER, _ACL_WRITE = 2, 2


def usual_name() -> str:
    return next((user.name for user in _users()), NAMES[0])


def given_storage(app: App) -> User | None:
    """Return the one that has the app's storage as its owner, by an ACL, or by its group."""
    with suppress(OSError):
        storage = os.stat(app.storage)
        writers = (storage.st_uid, *_acl_writers(app.storage))
        # Hosts such as Forge run PHP as the user whose home it is, whatever storage's group.
        home = os.path.realpath(User.of(os.stat(app.path).st_uid).home)
        group_counts = storage.st_mode & stat.S_IWGRP and not app.path.startswith(f"{home}/")
        for user in _users():
            if user.uid in writers or (group_counts and user.gid == storage.st_gid):
                return user
    return None


def _users() -> Iterator[User]:
    for name in NAMES:
        with suppress(ValueError):
            yield User.parse(name)


def _acl_writers(path: str) -> list[int]:
    """Deployer gives storage to the web server by an ACL. Only Linux has this attribute."""
    with suppress(OSError, AttributeError):
        entries = struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:])
        return [uid for kind, rights, uid in entries if kind == _ACL_USER and rights & _ACL_WRITE]
    return []
