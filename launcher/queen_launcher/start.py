"""What a start goes by: a variable, else the install's record, else the default."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from queen_host.ownership import SUPERUSER, Owners, parse_uid
from queen_launcher.release import lock_in, named_engine, no_version, release_owner
from queen_manifests.documents import T
from queen_manifests.errors import SettingsError, quoted
from queen_manifests.pins import LOCK_NAME
from queen_manifests.values import Sha256, Version
from queen_manifests.wanted import Wanted

APP_VARIABLE = "QUEEN_SUPERVISOR_APP_DIR"
VERSION_VARIABLE = "QUEEN_SUPERVISOR_VERSION"
PIN_VARIABLE = "QUEEN_SUPERVISOR_MANIFEST_SHA256"
TREE_VARIABLE = "QUEEN_SUPERVISOR_INSTALL_PATH"
OWNER_VARIABLE = "QUEEN_SUPERVISOR_TRUSTED_OWNER"
VENDOR_VARIABLE = "COMPOSER_VENDOR_DIR"
STORAGE_VARIABLE = "LARAVEL_STORAGE_PATH"
TREE_NAME = "queen-supervisor-bin"


class Start:
    def __init__(self, app: str, environ: Mapping[str, str], recorded: Mapping[str, str]) -> None:
        self._app = app
        self._environ = environ
        self._recorded = recorded
        self._vendor = self._folder(VENDOR_VARIABLE, "vendor")

    def wanted(self) -> Wanted:
        version = self._get(VERSION_VARIABLE, Version.as_typed)
        pin = self._get(PIN_VARIABLE, Sha256.as_typed)
        given, lock = (version, VERSION_VARIABLE) if version else None, lock_in(self._app)
        if not (choice := named_engine(self._app, self._vendor, given, lock)):
            raise no_version(self._app)
        digests = {os.path.join(self._app, LOCK_NAME): lock.manifest_sha256} if lock else {}
        return Wanted(*choice, lock, digests | ({PIN_VARIABLE: pin} if pin else {}))

    def trees(self) -> list[str]:
        """With no install path: the release's own tree, then that of Queen's installer."""
        if named := self._get(TREE_VARIABLE, lambda path: tree_at(self._app, path)):
            return [named]
        storage = self._folder(STORAGE_VARIABLE, "storage")
        return [os.path.join(self._vendor, TREE_NAME), os.path.join(storage, TREE_NAME)]

    def owners(self, uid: int, launcher: str) -> Owners:
        """Return whose tree the user `uid` accepts, when it runs the file `launcher`."""
        owner = release_owner(self._app)
        return accepted_owners(uid, owner, self._get(OWNER_VARIABLE, parse_uid), launcher)

    def _folder(self, variable: str, default: str) -> str:
        return os.path.realpath(os.path.join(self._app, self._get(variable, str) or default))

    def _get(self, variable: str, parse: Callable[[str], T]) -> T | None:
        given = as_laravel_reads(self._environ.get(variable, ""))
        value = given or self._recorded.get(variable)
        try:
            return parse(value) if value else None
        except ValueError as error:
            origin = variable if given else f"{variable}, as the install recorded it"
            hint = "Correct that setting." if given else "Correct that setting, and install again."
            raise SettingsError("settings.invalid", f"{origin}: {error}", hint) from None


def as_laravel_reads(variable: str) -> str:
    return "" if variable.lower() in ("null", "(null)", "empty", "(empty)") else variable.strip()


def tree_at(folder: str, install_path: str) -> str:
    path = os.path.abspath(os.path.join(folder, install_path))
    if ".." in install_path.split("/") or not path.strip("/"):
        raise ValueError(f"the install path {quoted(install_path)} is / or has '..'")
    return path


def accepted_owners(uid: int, owner: int, trusted: int | None, launcher: str) -> Owners:
    """A user who starts the engine is about to run the PHP of the release's `owner` anyway.

    Root accepts that owner only through a launcher that is theirs to change.
    """
    owners = SUPERUSER | {uid, uid if trusted is None else trusted}
    is_theirs = os.path.isfile(launcher) and os.stat(launcher).st_uid == owner
    return owners | {owner} if uid or is_theirs else owners
