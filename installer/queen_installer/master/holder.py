"""The process that holds a state directory's lock, and whose release it runs.

Only Linux's /proc tells, and only of a process in our own container. What cannot be seen is None.
"""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from queen_app.app import App
from queen_app.settings import STATE_DIR
from queen_installer.master.errors import OtherApp
from queen_manifests.errors import QueenError


class Holder(NamedTuple):
    pid: int
    uid: int
    # The real folder of the release that it was started in.
    release: str
    php: str | None
    environ: dict[str, str]

    def is_of_another_app(self, app: App) -> bool:
        """Releases of one app share their real storage, or a deploy tool's `releases` folder."""
        if self.release == app.path or not os.path.exists(f"{app.path}/artisan"):
            return False
        folder = os.path.dirname(app.path)
        if folder == os.path.dirname(self.release) and os.path.basename(folder) == "releases":
            return False
        with suppress(OSError, QueenError):
            return not os.path.samefile(App(self.release, self.environ).storage, app.storage)
        return False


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
            f"{holder.release}, which does not share its storage with {app.path}",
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
