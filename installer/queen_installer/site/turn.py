"""Order the restarts, installs and uninstalls of one site. Each waits its turn, and then looks.

The lock is flock(2) on the state directory itself. So it leaves no file that could stop a master,
and root can take it without writing anything. A child that is forked meanwhile holds it too.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from queen_installer.disk.flock import try_flock
from queen_installer.master.operate import DEFAULT_WAIT, attempts
from queen_installer.master.timing import LEAST_DEADLINE
from queen_installer.site.model import Site, as_workers
from queen_installer.site.probe import plain
from queen_installer.site.setup import Setup
from queen_installer.system.paths import absolute
from queen_installer.system.reporter import SILENT, Reporter
from queen_manifests.documents import Document, field, text
from queen_manifests.errors import QueenError, TemporaryError

# An earlier run may drain one master, wait for the next, and drain a temporary one.
_WAITS_OF_A_RUN = 3


class Turn(ExitStack):
    """Holds its locks until it is closed."""

    def __init__(self, reporter: Reporter, limit: float | None = None) -> None:
        super().__init__()
        self._reporter, self._limit = reporter, limit
        self._held: set[tuple[int, int]] = set()

    def take(self, look: Callable[[], Setup]) -> Setup:
        """Wait for the site that `look` finds, and return it as it is then."""
        setup = look()
        places = [(master.state_dir, master.uid) for master in setup.masters()]
        seconds = DEFAULT_WAIT
        with suppress(QueenError):  # The command's own checks say what is wrong.
            path, seconds = as_workers(setup, _find_place, _parse_place, SILENT)
            places.append((path, setup.acting_user.uid))
        self.lock(places, seconds)
        return look()

    def lock(self, places: Iterable[tuple[str, int]], drain_seconds: float = DEFAULT_WAIT) -> bool:
        """Lock each state directory that is there and is that uid's. Say if we had to wait."""
        seconds, has_waited = self._limit or _WAITS_OF_A_RUN * drain_seconds, False
        for fd in self._open(places):
            for is_last in attempts(seconds):
                if try_flock(fd):
                    break
                message = (
                    "an earlier restart, --install or --uninstall of this app is still running"
                )
                if is_last:
                    hint = (
                        "Run this again when it has finished. If there is none, a job holds "
                        "the lock: stop the service with systemctl or supervisorctl first."
                    )
                    raise TemporaryError("temporary.busy", f"after {seconds:g} s, {message}", hint)
                has_waited = True
                self._reporter.waiting(message)
        return has_waited

    def _open(self, places: Iterable[tuple[str, int]]) -> list[int]:
        """Return them in one order for everyone, so that no two runs wait for each other."""
        found = {}
        for path, uid in places:
            with suppress(OSError):
                fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                self.callback(os.close, fd)
                folder = os.fstat(fd)
                if (folder.st_uid, folder.st_mode) == (uid, stat.S_IFDIR | 0o700):
                    found[folder.st_dev, folder.st_ino] = fd
        new, self._held = sorted(found.keys() - self._held), self._held | found.keys()
        return [found[key] for key in new]


def _find_place(site: Site) -> Document:
    seconds = DEFAULT_WAIT
    with suppress(QueenError):
        seconds = site.master.default_wait("terminate")
    return {"path": plain(site.state_dir), "seconds": int(seconds)}


def _parse_place(reply: Document) -> tuple[str, float]:
    return text(reply, "path", absolute), min(max(field(reply, "seconds", int), 0), LEAST_DEADLINE)
