"""Put the one-file launcher in its place, and tell what is there now."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from queen_app.app import App
from queen_host.files import open_regular, read_optional
from queen_installer.disk import files
from queen_installer.disk.output import OutputFolder
from queen_installer.gate import as_root
from queen_installer.system import child, verbose
from queen_installer.vendoring import single_file
from queen_installer.vendoring.single_file import Choices
from queen_launcher.main import EXIT_FAILURE
from queen_launcher.start import APP_VARIABLE, Start
from queen_manifests import limits
from queen_manifests.errors import FileSystemError, Unavailable, quoted
from queen_manifests.pins import CLIENT

DEFAULT_PYTHON = single_file.DEFAULT_PYTHON
TRIAL_SECONDS, TRIAL_OUTPUT = 30, 64 * limits.KIB
Occupant = Literal["nothing", "ours", "composer", "other"]


class Written(NamedTuple):
    path: str
    changed: bool
    before: Occupant
    untried: str | None = None  # why it could not be tried on this host


class Launcher:
    """The file for one app. It replaces nothing until it has been seen to start."""

    def __init__(self, choices: Choices, *, force: bool = False) -> None:
        self._choices = choices
        self._pythons = [choices.python] if choices.is_named else _pythons_here(choices.python)
        self._force = force
        self._has_started = False

    @property
    def python(self) -> str:
        return self._pythons[0]

    @property
    def content(self) -> bytes:
        return single_file.build(self._choices._replace(python=self.python))

    @property
    def notice(self) -> str | None:
        """Say so if this very run has had to choose another Python."""
        if self.python in (self._choices.python, DEFAULT_PYTHON):
            return None
        return (
            f"the launcher uses {self.python}, because {self._choices.python} cannot run it. "
            "The workers' user must be able to run that Python. To choose another, run "
            "`queen vendor --python PATH`."
        )

    def write(self, path: str) -> Written:
        with OutputFolder.create(os.path.dirname(path)) as folder:
            before = occupant(path)
            if before == "other" and not self._force:
                raise FileSystemError(
                    "filesystem.foreign",
                    f"{path} is neither Composer's launcher nor this tool's",
                    "To replace it, run `queen vendor --force`.",
                )
            while len(self._pythons) > 1:
                try:
                    return self._replace(folder, path, before, must_start=True)
                except Unavailable as error:
                    verbose.say(error.message)
                    del self._pythons[0]
            # An image's build stage may lack the Python that the image will have.
            is_harmless = before == "nothing" and not os.path.lexists(self.python)
            return self._replace(folder, path, before, must_start=not (is_harmless or self._force))

    def _replace(
        self, folder: OutputFolder, path: str, before: Occupant, *, must_start: bool
    ) -> Written:
        name, untried = os.path.basename(path), []
        if folder.is_as_wanted(name, self.content, 0o755):
            return Written(path, False, before)

        def try_it() -> None:
            try:
                self._try(folder, files.partial_name(name))
            except Unavailable as error:
                if must_start:
                    raise
                untried.append(error.message)

        with files.replacing(folder.fd, name, 0o755, before_rename=try_it) as file:
            file.write(self.content)
        return Written(path, True, before, *untried)

    def _try(self, folder: OutputFolder, name: str) -> None:
        """Start it on an app that cannot exist. Only run() refuses that with its exit code."""
        if self._has_started:
            return
        if not os.path.exists(self.python):
            raise self._unfit("it is not on this host")
        with open_regular(name, os.O_NOFOLLOW, folder.fd) as file:
            trial = self._start(file.fileno(), os.path.join(folder.path, name))
        try:
            complaint = child.finish(trial, TRIAL_SECONDS, TRIAL_OUTPUT)[1]
        except child.Overran as error:
            raise self._unfit(f"it {error}") from None
        if trial.returncode != EXIT_FAILURE:
            # Our own refusal begins with its cause, and a traceback ends with it.
            lines = complaint.decode(errors="replace").splitlines() or [""]
            said = quoted(lines[0 if trial.returncode == Unavailable.exit_code else -1])
            raise self._unfit(f"it exits with {trial.returncode} and says {said}")
        self._has_started = True
        verbose.say(f"check: the new launcher starts with {self.python}")

    def _start(self, fd: int, path: str) -> subprocess.Popen[bytes]:
        """Start the very file that was written, whatever has taken its name or its folder's."""
        is_unchanged = os.pread(fd, limits.LAUNCHER, 0) == self.content
        if not (is_unchanged and as_root.may_believe_file(os.fstat(fd))):
            raise self._unfit("another user has replaced it")
        is_held = os.path.exists(held := f"/proc/self/fd/{fd}")
        is_safe = as_root.may_believe(self.python, *[path] * (not is_held))
        try:
            return child.start(
                [held if is_held else path],
                "/",
                {APP_VARIABLE: f"{os.devnull}/app"},
                pass_fds=[fd],
                **({} if is_safe else as_root.unprivileged()),
            )
        except OSError as error:  # Only here is it the Python's fault, and not the disk's.
            raise self._unfit(str(error.strerror)) from None

    def _unfit(self, reason: str) -> Unavailable:
        return Unavailable(
            "unavailable.python",
            f"the new launcher does not start with {self.python}: {reason}",
            f"Install a complete Python {single_file.OLDEST_PYTHON} or newer there, or name "
            "another with `queen vendor --python PATH`. If the launcher is for another host, "
            "add --force.",
        )


def interpreter(path: str) -> str:
    """The kernel splits a `#!` line at a space, and older ones cut it at 127 bytes."""
    if not os.path.isabs(path) or " " in path or not path.isprintable() or len(path.encode()) > 120:
        raise ValueError("a #! line needs an absolute path of at most 120 bytes with no space")
    return path


def _pythons_here(present: str) -> list[str]:
    """The system's come before our own, which may be in a home that the workers cannot enter."""
    numbered = (f"{DEFAULT_PYTHON}.{minor}" for minor in range(20, 8, -1))
    found = []
    for path in (present, DEFAULT_PYTHON, *numbered, os.path.realpath(sys.executable)):
        with suppress(ValueError):
            found += [interpreter(path)] if os.path.isfile(path) and path not in found else []
    return found or [DEFAULT_PYTHON]


def kept_choices(app: App) -> Choices:
    """Return those of the app's launcher. Root keeps none that others could write there."""
    for path in (app.service_launcher, app.launcher):
        with suppress(OSError, ValueError, FileSystemError):
            file = None if os.path.islink(path) else read_optional(path, limits.LAUNCHER)
            if file and _is_ours(file.data) and as_root.may_believe_file(file.status):
                choices = single_file.choices_in(file.data)
                return choices._replace(python=interpreter(choices.python))
    return Choices({})


def occupant(path: str) -> Occupant:
    if not files.exists(path):
        return "nothing"
    if os.path.islink(path):
        return "composer" if f"/{CLIENT}/" in f"/{os.readlink(path)}" else "other"
    head = _read(path) if os.path.isfile(path) else b""
    if _is_ours(head):
        return "ours"
    is_proxy = b"Proxy PHP file generated by Composer" in head
    return "composer" if is_proxy or (b"<?php" in head and CLIENT.encode() in head) else "other"


def interpreter_of(path: str) -> str:
    return single_file.choices_in(_read(path)).python


def is_current(path: str) -> bool:
    """Is its code this version's, unedited? What it records is for `start_of` to tell."""
    content = _read(path)
    return content == single_file.build(single_file.choices_in(content))


def start_of(path: str, app: App, environ: Mapping[str, str]) -> Start:
    """Return what the launcher at `path` would go by. One that is not ours records nothing."""
    record = single_file.choices_in(_read(path)).record if occupant(path) == "ours" else {}
    return Start(app.path, environ, record)


def holds(path: str, launcher: Launcher) -> bool:
    return occupant(path) == "ours" and _read(path) == launcher.content


def _is_ours(content: bytes) -> bool:
    return content.splitlines()[1:2] == [single_file.MARK.encode()]


def _read(path: str) -> bytes:
    with open_regular(path) as file:
        return file.read(limits.LAUNCHER)
