"""The process that holds a state directory's lock, and the release that it runs.

Only Linux's /proc tells, and only of a process in our own container. What cannot be seen is None.
A process chooses its own arguments and variables, so they are claims, not proof.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from queen_installer.master.directory import MASTER_LOCK

# A master that we start beside the service's gets a shell in the place of PHP.
SECOND_MASTERS_PHP = "/bin/sh"


class Holder(NamedTuple):
    pid: int
    parent: int
    # Its real user. The owner of /proc/PID would be root for any setuid program.
    uid: int
    gid: int
    umask: int
    state_dir: str
    # The real folder of the release that it was started in.
    release: str | None
    is_release_deleted: bool
    php: str | None
    environ: dict[str, str]

    def runs(self, release: str) -> bool | None:
        return (
            None
            if self.release is None
            else self.release == release and not self.is_release_deleted
        )

    @property
    def release_in_words(self) -> str:
        return f"{self.release}{', which was deleted' * self.is_release_deleted}"


def all_visible() -> Iterator[Holder]:
    """Find every master but our own second ones, whatever its app's settings say by now."""
    locks = ""
    with suppress(OSError):
        locks = read("locks")
    for pid in sorted({int(pid) for pid in re.findall(r"\d: FLOCK +\w+ +WRITE +(\d+)", locks)}):
        with suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with suppress(FileNotFoundError):
                    lock = os.readlink(f"/proc/{pid}/fd/{fd}")
                    found = find(pid, lock) if os.path.basename(lock) == MASTER_LOCK else None
                    if found and found.php != SECOND_MASTERS_PHP:
                        yield found


def holds(pid: int, lock: os.stat_result) -> bool:
    """The PID comes from a file. In another PID namespace it would name a stranger."""
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/{fd}"), lock):
                    return bool(re.search(r"(?m)^lock:.*FLOCK.*WRITE", read(f"{pid}/fdinfo/{fd}")))
    return False


def find(pid: int, lock_path: str) -> Holder | None:
    with suppress(OSError):
        if holds(pid, os.lstat(lock_path)):
            options = dict(pairwise(read(f"{pid}/cmdline").split("\0")))
            entries = (entry.partition("=") for entry in read(f"{pid}/environ").split("\0"))
            numbers = dict(re.findall(r"(?m)^(PPid|Uid|Gid|Umask):\t(\d+)", read(f"{pid}/status")))
            return Holder(
                pid,
                int(numbers["PPid"]),
                int(numbers["Uid"]),
                int(numbers["Gid"]),
                int(numbers.get("Umask", "022"), 8),
                os.path.dirname(lock_path),
                *_release(pid, options.get("--artisan", "artisan")),
                options.get("--php"),
                {name: value for name, _, value in entries if name},
            )
    return None


def read(name: str) -> str:
    with open(f"/proc/{name}", "rb") as file:
        return os.fsdecode(file.read())


def _release(pid: int, artisan: str) -> tuple[str | None, bool]:
    """Also say whether it was deleted."""
    link = f"/proc/{pid}/cwd"
    working = os.readlink(link)
    if not os.path.lexists(working):
        return (
            (working.removesuffix(" (deleted)"), True) if "(deleted)" in working else (None, False)
        )
    if not os.path.samefile(working, link):
        return None, False  # Its files are mounted elsewhere than ours.
    named = os.path.normpath(os.path.join(working, os.path.dirname(artisan)))
    # A path through `current` has led elsewhere since a deploy. The working directory has not.
    folder = named if os.path.realpath(named) == named else working
    if not os.path.lexists(folder):
        return folder, True
    return (folder if os.path.exists(f"{folder}/artisan") else None), False
