"""Put the one-file launcher in its place, and tell what is there now."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from typing import Literal, NamedTuple

from queen_app.app import App
from queen_app.settings import APP_DIR
from queen_host.files import open_regular
from queen_host.ownership import SUPERUSER, require_only_root_writes, require_private
from queen_installer.disk import files
from queen_installer.disk.output import OutputFolder
from queen_installer.system import verbose
from queen_installer.system.users import User, acting_as, nobody, run_options
from queen_installer.vendoring import single_file
from queen_manifests import limits
from queen_manifests.errors import FileSystemError, Unavailable, quoted
from queen_manifests.pins import CLIENT

DEFAULT_PYTHON = "/usr/bin/python3"
TRIAL_SECONDS = 30
Occupant = Literal["nothing", "ours", "composer", "other"]


class Written(NamedTuple):
    path: str
    changed: bool
    before: Occupant
    untried: str | None = None  # why it could not be tried on this host


class Launcher:
    """The file for one Python. It replaces nothing until it has been seen to start."""

    def __init__(self, python: str, user: User, *, force: bool = False) -> None:
        self.python = python
        self._content = single_file.build(python)
        self._user = user
        self._force = force
        self._has_started = False

    def write(self, path: str) -> Written:
        parent, name = os.path.split(path)
        with acting_as(self._user), OutputFolder.create(parent) as folder:
            before = occupant(path)
            if before == "other" and not self._force:
                raise FileSystemError(
                    "filesystem.foreign",
                    f"{path} is neither Composer's launcher nor ours",
                    "To replace it, run `queen vendor --force`.",
                )
            if folder.is_as_wanted(name, self._content, 0o755):
                return Written(path, False, before)
            untried = []

            def try_it() -> None:
                try:
                    self._try(os.path.join(parent, files.partial_name(name)))
                except Unavailable as error:
                    # An image's build stage may lack the Python that the image will have.
                    is_harmless = before == "nothing" and not os.path.lexists(self.python)
                    if not (is_harmless or self._force):
                        raise
                    untried.append(error.message)

            with files.replacing(folder.fd, name, 0o755, before_rename=try_it) as file:
                file.write(self._content)
            return Written(path, True, before, *untried)

    def _try(self, path: str) -> None:
        """Start it on an app that cannot exist. To say so, it must have loaded and run."""
        if self._has_started:
            return
        try:
            said = subprocess.run(
                [path],
                cwd="/",
                env={APP_DIR.variable: f"{os.devnull}/app"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TRIAL_SECONDS,
                check=False,
                **run_options(self._trial_user(path)),
            ).stderr.decode(errors="replace")
        except (OSError, subprocess.TimeoutExpired) as error:
            said = getattr(error, "strerror", None) or "it did not answer"
        if "[settings.app_dir]" not in said:
            reason = (
                quoted(said.partition("\n")[0])
                if os.path.lexists(self.python)
                else "it is not on this host"
            )
            raise Unavailable(
                "unavailable.python",
                f"the new launcher does not start with {self.python}: {reason}",
                f"Install the whole of Python {single_file.OLDEST_PYTHON} or newer there, or name "
                "another with `queen vendor --python PATH`. If the launcher is for another host, "
                "add --force.",
            )
        self._has_started = True
        verbose.say(f"check: the new launcher starts with {self.python}")

    def _trial_user(self, path: str) -> User:
        """Root runs neither a file nor a Python that another user could swap."""
        try:
            for each in (path, self.python) if self._user.uid == 0 else ():
                require_only_root_writes(os.stat(each), each)
        except FileSystemError:
            return nobody()
        return self._user


def interpreter(path: str) -> str:
    """The kernel splits a `#!` line at a space, and older ones cut it at 127 bytes."""
    if not os.path.isabs(path) or " " in path or not path.isprintable() or len(path.encode()) > 120:
        raise ValueError("a #! line needs an absolute path of at most 120 bytes with no space")
    return path


def kept_interpreter(app: App, user: User) -> str:
    """Return the Python of the app's launcher. Root keeps none that others could write there."""
    for path in (app.service_launcher, app.launcher):
        with suppress(OSError, ValueError, FileSystemError), acting_as(user):
            if occupant(path) == "ours":
                if user.uid == 0:
                    require_private(os.stat(path), path, SUPERUSER)
                return interpreter(interpreter_of(path))
    return DEFAULT_PYTHON


def occupant(path: str) -> Occupant:
    if not files.exists(path):
        return "nothing"
    if os.path.islink(path):
        return "composer" if f"/{CLIENT}/" in f"/{os.readlink(path)}" else "other"
    head = _read(path) if os.path.isfile(path) else b""
    if head.splitlines()[1:2] == [single_file.MARK.encode()]:
        return "ours"
    is_proxy = b"Proxy PHP file generated by Composer" in head
    return "composer" if is_proxy or (b"<?php" in head and CLIENT.encode() in head) else "other"


def interpreter_of(path: str) -> str:
    return os.fsdecode(_read(path).partition(b" ")[0].removeprefix(b"#!"))


def is_current(path: str) -> bool:
    return _read(path) == single_file.build(interpreter_of(path))


def _read(path: str) -> bytes:
    with open_regular(path) as file:
        return file.read(limits.MIB)
