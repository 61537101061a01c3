"""The user that an app's workers run as, where no option or service says."""

from __future__ import annotations

import os
import pwd
import stat
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress

from queen_app.settings import Settings
from queen_installer.system.users import User
from queen_manifests.errors import SettingsError

# Who runs PHP for the web server on Debian, Red Hat and Arch.
WEB_USERS = ("www-data", "apache", "nginx", "http")
LOGIN_VARIABLES = ("HOME", "USER", "LOGNAME")
_ACL_USER, _ACL_WRITE = 2, 2


def likely_user(settings: Settings) -> str:
    """Jobs and web requests write the same files, so take whoever storage was given to.

    Never root: jobs run as root only if that is asked for.
    """
    web = [User.of(entry.pw_uid) for entry in _entries(WEB_USERS)]
    owner = settings.app.owner
    uid = next(filter(None, _candidates(settings, web)), None)
    if uid is None:
        return web[0].name if web else WEB_USERS[0]
    name = User.of(uid).name
    # By a link or a setting, the release's owner could otherwise run their code as anyone.
    if os.geteuid() == 0 and owner != 0 and uid not in (owner, *(user.uid for user in web)):
        raise SettingsError(
            "settings.user",
            f"the app belongs to {User.of(owner).name}, but its storage or state directory "
            f"belongs to {name}, so it is not clear who runs the workers",
            f"Name that user, such as with `--user {name}`.",
        )
    return name


def environment_of(user: User, environ: Mapping[str, str]) -> dict[str, str]:
    return {"HOME": user.home, "USER": user.name, "LOGNAME": user.name, **environ}


def _candidates(settings: Settings, web: list[User]) -> Iterator[int]:
    app, owner = settings.app, settings.app.owner
    with suppress(OSError):
        yield os.lstat(settings.state_dir()).st_uid
    with suppress(OSError):
        storage = os.stat(app.storage)
        if storage.st_uid != owner:
            yield storage.st_uid
        yield from (user.uid for user in web if user.uid in _acl_writers(app.storage))
        # Hosts such as Forge run PHP as the user whose home it is, whatever storage's group.
        is_at_home = app.path.startswith(f"{os.path.realpath(User.of(owner).home)}/")
        if storage.st_mode & stat.S_IWGRP and not is_at_home:
            yield from (user.uid for user in web if user.gid == storage.st_gid)
    yield owner


def _acl_writers(path: str) -> list[int]:
    """Deployer gives storage to the web server by an ACL. Only Linux has this attribute."""
    with suppress(OSError, AttributeError):
        entries = struct.iter_unpack("<HHI", os.getxattr(path, "system.posix_acl_access")[4:])
        return [uid for kind, rights, uid in entries if kind == _ACL_USER and rights & _ACL_WRITE]
    return []


def _entries(names: tuple[str, ...]) -> Iterator[pwd.struct_passwd]:
    for name in names:
        with suppress(KeyError):
            yield pwd.getpwnam(name)
