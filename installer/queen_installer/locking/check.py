"""`queen lock --check`: are the lock and bin/queen genuine, and will a host get them as they are?

Whoever wrote them may have written any other file of the app too. So the app's files can add a
condition to this check, but never say whom it trusts. Nothing of the app's is run.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from queen_app.given import Given, Setting
from queen_app.settings import PIN, Settings
from queen_app.version import resolve
from queen_installer import __version__
from queen_installer.bin_queen import archive, layout, place
from queen_installer.disk.files import exists
from queen_installer.locking.delivery import require_delivered, require_no_symlink
from queen_installer.locking.lockfile import Checked, check_lock
from queen_installer.supply import config
from queen_installer.system.origin import BIN_QUEEN
from queen_manifests import limits
from queen_manifests.errors import LockDamaged, NoVerifier, SettingsError, Untrusted
from queen_manifests.lock import Lock
from queen_manifests.values import Sha256

T = TypeVar("T")

_RESTORE = "Do not run it. Find out what changed it, then delete it, run `queen init` and commit."


class _CallersTrust(Settings):
    """Takes a pin, key, signer, trust root and all else from options and variables alone."""

    def get(self, setting: Setting[T]) -> Given[T] | None:
        return self.given(setting)

    def pins(self) -> list[Given[Sha256]]:
        pin = self.given(PIN)
        return [pin] if pin else []


def check_committed(settings: Settings, warn: Callable[[str], None]) -> tuple[Checked, str | None]:
    """Return the lock, and the path of bin/queen if the app has one."""
    if BIN_QUEEN:
        raise NoVerifier(
            "unavailable.verifier",
            "bin/queen cannot verify itself; only the full tool can run this check",
            "Run it with the full tool, from a clone or wheel of queen-supervisor-installer.",
        )
    program = os.path.join(settings.app.path, place.PATH)
    require_no_symlink(settings.app.lock, os.path.dirname(program), program)
    if has_program := exists(program):
        _require_our_program(program)

    for setting in (*config.SIGNER, config.TUF_ROOT):
        if (found := settings.get(setting)) and not settings.given(setting):
            warn(f"this check ignores {found.origin}. To use that value, pass {setting.option}.")
    checked = check_lock(_CallersTrust(settings.options, settings.environ))
    _require_apps_pins(settings, checked.lock.manifest_sha256)
    _require_as_written(settings.app.lock, checked.lock)
    require_delivered(Path(settings.app.path), Path(settings.app.lock), Path(program))
    return checked, program if has_program else None


def _require_as_written(path: str, lock: Lock) -> None:
    """Refuse a lock with more in it than was checked, or that git could turn into another."""
    data = place.read(path, limits.LOCK) or b""
    if found := layout.GIT_PLACEHOLDER.search(data):
        fault = f"it contains {found[0].decode()!r}, which git can replace with other text"
    elif b"\0" in data:
        fault = "it is in UTF-16 or UTF-32, which a change of line endings would spoil"
    elif json.loads(data) != json.loads(lock.encode()):
        fault = "it has extra keys"
    else:
        return
    message = f"{path} is not as `queen lock` writes it: {fault}"
    raise LockDamaged("pin.lock_damaged", message, "Run `queen lock` and commit the lock.")


def _require_our_program(path: str) -> None:
    program = place.read(path, place.LIMIT) or b""
    if len(program) > place.LIMIT:
        raise Untrusted("bin_queen.too_large", limits.too_large(path, place.LIMIT), _RESTORE)
    theirs = archive.written_by(program)
    if theirs is None:
        raise Untrusted(
            "bin_queen.mismatch",
            f"{path} was not written by `queen init`, or its first two lines were changed",
            f"If it is a script of your own, rename it. Otherwise: {_RESTORE}",
        )
    if theirs != __version__:
        raise SettingsError(
            "bin_queen.version",
            f"{path} says that it is from version {theirs} of this tool, which version "
            f"{__version__} cannot verify",
            "Use one version both here and for `queen init`. Run that with the newer of the two, "
            "and commit the result.",
        )
    if difference := layout.difference(program, archive.HEAD, archive.members()):
        message = f"{path} is not what version {__version__} of this tool writes: {difference}"
        raise Untrusted("bin_queen.mismatch", message, _RESTORE)


def _require_apps_pins(settings: Settings, locked: Sha256) -> None:
    """A host will apply them, even if a pin that was given here hides them from this command."""
    environ = {name: value for name, value in settings.environ.items() if name != PIN.variable}
    as_on_a_host = Settings({**settings.options, PIN.name: None}, environ)
    resolve(as_on_a_host).require_manifest(locked, "the locked manifest", "Correct one of them.")
