"""The process that holds a state directory's lock, and whose release it runs.

Only Linux's /proc tells, and only of a process in our own container. What cannot be seen is None.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from queen_app.app import App
from queen_app.settings import STATE_DIR
from queen_installer.master.errors import OtherApp
from queen_installer.master.state import MASTER_LOCK
from queen_manifests.errors import QueenError


class Holder(NamedTuple):
    pid: int
    uid: int
    # The real folder of the release that it was started in.
    release: str
    php: str | None
    environ: dict[str, str]

    def is_of_another_app(self, app: App) -> bool:
        return os.path.exists(f"{app.path}/artisan") and self._is_of(app) is False

    def is_surely_of(self, app: App) -> bool:
        """A folder named `releases` may hold unrelated apps. Only a deploy tool's has `current`."""
        site = os.path.dirname(os.path.dirname(app.path))
        with suppress(OSError, QueenError):
            shares = os.path.samefile(App(self.release, self.environ).storage, app.storage)
            return bool(self._is_of(app)) and (shares or os.path.islink(f"{site}/current"))
        return self.release == app.path

    def _is_of(self, app: App) -> bool | None:
        """Releases of one app share their real storage, or a deploy tool's `releases` folder."""
        folder = os.path.dirname(app.path)
        if self.release == app.path:
            return True
        if folder == os.path.dirname(self.release) and os.path.basename(folder) == "releases":
            return True
        with suppress(OSError, QueenError):
            # Anyone can link their own app to another's storage, so the owners must agree too.
            same_owner = os.stat(self.release).st_uid == os.stat(app.path).st_uid
            storage = App(self.release, self.environ).storage
            return same_owner and os.path.samefile(storage, app.storage)
        return None


def state_directories(app: App) -> list[str]:
    """Return each that a visible master of this app holds, whatever the app's settings say now."""
    found = set()
    for pid in _holders_of_locks():
        with suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with suppress(FileNotFoundError):
                    folder, name = os.path.split(lock := os.readlink(f"/proc/{pid}/fd/{fd}"))
                    master = find(pid, lock) if name == MASTER_LOCK else None
                    if master and master.is_surely_of(app):
                        found.add(folder)
    return sorted(found)


def _holders_of_locks() -> set[int]:
    with suppress(OSError), open("/proc/locks", "rb") as file:
        return {int(pid) for pid in re.findall(rb"\d: FLOCK +\w+ +WRITE +(\d+)", file.read())}
    return set()


def holds(pid: int, lock: os.stat_result) -> bool:
    """The PID comes from a file. In another PID namespace it would name a stranger."""
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/{fd}"), lock):
                    return any({"FLOCK", "WRITE"} <= {*line.split()} for line in _locks(pid, fd))
    return False


def find(pid: int, lock_path: str) -> Holder | None:
    with suppress(OSError):
        if holds(pid, os.lstat(lock_path)):
            words = _read(pid, "cmdline").split("\0")
            options = dict(pairwise(words))
            entries = (entry.partition("=") for entry in _read(pid, "environ").split("\0"))
            environ = {name: value for name, _, value in entries if name}
            if release := _release(pid, options.get("--artisan", "artisan")):
                uid = os.stat(f"/proc/{pid}").st_uid
                return Holder(pid, uid, release, options.get("--php"), environ)
    return None


def require_same_app(holder: Holder | None, state_dir: str, app: App) -> None:
    if holder and holder.is_of_another_app(app):
        raise OtherApp(
            "state.other_app",
            f"the master in {state_dir} (PID {holder.pid}) belongs to another app: it runs "
            f"{holder.release}, which does not share its owner and storage with {app.path}",
            f"Give each app a state directory of its own, by {STATE_DIR.variable} in its .env.",
        )


def _release(pid: int, artisan: str) -> str | None:
    working = os.readlink(f"/proc/{pid}/cwd")
    if not os.path.samefile(working, f"/proc/{pid}/cwd"):
        return None  # Its files are mounted elsewhere than ours.
    named = os.path.normpath(os.path.join(working, os.path.dirname(artisan)))
    # A path through `current` has led elsewhere since a deploy. The working directory has not.
    folder = named if os.path.realpath(named) == named else working
    return folder if os.path.exists(f"{folder}/artisan") else None


def _locks(pid: int, fd: str) -> list[str]:
    return [line for line in _read(pid, f"fdinfo/{fd}").splitlines() if line.startswith("lock:")]


def _read(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read())
