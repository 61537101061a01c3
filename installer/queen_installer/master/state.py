"""Queen's state directory, opened: its files and its two locks.

A master up to 0.8.1 stops if it finds a file here with the wrong owner or mode, and waits for
`control.lock` without a timeout. Everything in this module is shaped by those two facts.
"""

from __future__ import annotations

import fcntl
import io
import os
import signal
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from queen_host.files import open_regular
from queen_installer.disk import files
from queen_installer.disk.flock import flock, try_flock
from queen_installer.master import directory
from queen_installer.master.directory import CONTROL, CONTROL_LOCK, MASTER_LOCK, STATUS
from queen_installer.master.errors import (
    AS_THE_WORKERS,
    NoStatus,
    StateBusy,
    StateDenied,
    StateMalformed,
)
from queen_installer.system.users import User
from queen_manifests import documents, limits
from queen_manifests.codes import Code
from queen_manifests.errors import CheckFailed, QueenError

LIMITS = {STATUS: limits.MIB, MASTER_LOCK: 64 * limits.KIB, CONTROL: 16 * limits.KIB}
LOCK_SECONDS = 5

_DEFERRED = (signal.SIGTSTP, signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# An app's files can name any folder, so only doctor, which knows the site, prints a command.
_MEND = "Run `queen doctor`, which prints the fix."


def require_exact(status: os.stat_result, path: str, uid: int, mode: int) -> None:
    if reason := directory.difference(status, uid, mode):
        raise CheckFailed("state.unsafe", f"{path} {reason}", _MEND)


def require_safe_above(path: str, uid: int) -> None:
    if flaw := directory.flaw_above(os.path.realpath(path), uid):
        message = f"the engine refuses a state directory at {path}: {flaw.reason}"
        raise CheckFailed("state.unsafe", message, _MEND)


@contextmanager
def open_state(path: str) -> Iterator[State]:
    """Open the directory as its owner. A file that anyone else made would stop the master."""
    with ExitStack() as stack:
        try:
            status = os.lstat(path)
            owner = status.st_uid
            if os.geteuid() != owner:
                message = f"the state directory {path} belongs to {User.of(owner).name}"
                raise StateDenied("state.denied", message, AS_THE_WORKERS)
            _require_private_directory(status, path)
            fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            stack.callback(os.close, fd)
            require_exact(os.fstat(fd), path, owner, stat.S_IFDIR | 0o700)
            require_safe_above(path, owner)
            yield State(fd, path, owner)
        except FileNotFoundError:
            raise missing(path) from None
        except OSError as error:
            message = f"cannot use the state directory {path}: {error.strerror}"
            raise CheckFailed("state.io", message, "Check that path and its disk.") from None


def _require_private_directory(status: os.stat_result, path: str) -> None:
    if stat.S_IMODE(status.st_mode) != 0o700:
        directory.require_dedicated(path)
    try:
        require_exact(status, path, status.st_uid, stat.S_IFDIR | 0o700)
    except CheckFailed as error:
        # The engine sets a new directory's mode just after making it, so a wait looks again.
        if stat.S_ISDIR(status.st_mode) and _is_empty_or_mended(path):
            raise NoStatus(error.code, error.message, error.hint) from None
        raise


def _is_empty_or_mended(path: str) -> bool:
    return not os.listdir(path) or stat.S_IMODE(os.lstat(path).st_mode) == 0o700


@contextmanager
def _recoded(kind: type[CheckFailed], code: Code) -> Iterator[None]:
    """Queen's own commands exit with 1 for every fault here, and probes rely on it."""
    try:
        yield
    except QueenError as error:
        raise kind(code, error.message, error.hint) from None


def missing(path: str) -> QueenError:
    return NoStatus(
        "state.missing",
        f"no master has left its status here: {path} does not exist",
        "Start the master. If it is running with another state directory, put that in .env as "
        "QUEEN_SUPERVISOR_STATE_DIRECTORY, or pass --state-dir.",
    )


class State(NamedTuple):
    fd: int
    path: str
    uid: int

    def open(self, name: str) -> io.BufferedReader:
        path, mode = f"{self.path}/{name}", stat.S_IFREG | 0o600
        # By name first, for the better message. By descriptor then, for the guarantee.
        require_exact(os.lstat(name, dir_fd=self.fd), path, self.uid, mode)
        file = open_regular(name, os.O_NOFOLLOW, self.fd)
        with ExitStack() as on_error:
            on_error.enter_context(file)
            require_exact(os.fstat(file.fileno()), path, self.uid, mode)
            on_error.pop_all()
        return file

    def read(self, name: str, limit: int | None = None) -> documents.Document | None:
        found = self.read_with_status(name, limit)
        return found[0] if found else None

    def read_with_status(
        self, name: str, limit: int | None = None
    ) -> tuple[documents.Document, os.stat_result] | None:
        limit = limit or LIMITS[name]
        try:
            with self.open(name) as file:
                return documents.load(file.read(limit + 1), limit), os.fstat(file.fileno())
        except FileNotFoundError:
            return None
        except ValueError as error:
            message = f"cannot use {self.path}/{name}: {error}"
            raise StateMalformed("state.malformed", message, "Restart the master.") from None

    def has(self, name: str) -> bool:
        """A file that is there but breaks the rules is an error, not an absence."""
        try:
            self.open(name).close()
        except FileNotFoundError:
            return False
        return True

    @contextmanager
    def child(self, name: str) -> Iterator[State]:
        fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.fd)
        try:
            require_exact(os.fstat(fd), f"{self.path}/{name}", self.uid, stat.S_IFDIR | 0o700)
            yield State(fd, f"{self.path}/{name}", self.uid)
        finally:
            os.close(fd)

    @contextmanager
    def control_lock(self, seconds: float = LOCK_SECONDS) -> Iterator[Held]:
        """Hold it briefly, and never while waiting: the master stands still meanwhile."""
        if not self.has(CONTROL_LOCK):
            self.has(CONTROL)  # Create nothing beside a file that breaks the rules.
            with suppress(FileExistsError):
                files.create_file(self.fd, CONTROL_LOCK, 0o600).close()
        path = f"{self.path}/{CONTROL_LOCK}"
        with ExitStack() as stack:
            # Ctrl-Z with the lock in hand would freeze the master. The others would leave litter.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFERRED)
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            fd = os.open(CONTROL_LOCK, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.fd)
            stack.callback(os.close, fd)
            require_exact(os.fstat(fd), path, self.uid, stat.S_IFREG | 0o600)
            with _recoded(StateBusy, "state.busy"):
                flock(fd, path, seconds)
            yield Held(self)


class Held(NamedTuple):
    """What may be done only under `control.lock`."""

    state: State

    def master(self) -> documents.Document | None:
        """Return what the holder of `supervisor.lock` wrote in it, or None if nobody holds it.

        The test takes that lock for an instant, which would fail a master that is starting.
        """
        try:
            with self.state.open(MASTER_LOCK) as file:
                if try_flock(file.fileno(), fcntl.LOCK_SH):
                    return None
        except FileNotFoundError:
            return None
        return self.state.read(MASTER_LOCK)

    def write_control(self, control: documents.Document) -> None:
        with files.replacing(self.state.fd, CONTROL, 0o600) as file:
            file.write(documents.dump(control))

    def withdraw_control(self) -> None:
        files.discard(self.state.fd, CONTROL)
