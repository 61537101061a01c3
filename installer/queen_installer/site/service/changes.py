"""What `--install` and `--uninstall` change. A dry run goes the same way, and only says each."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable

from queen_installer.disk import files
from queen_installer.disk.output import OutputFolder
from queen_installer.gate import hints
from queen_installer.gate.decide import Gate
from queen_installer.site.managers import text
from queen_installer.system.reporter import Reporter
from queen_manifests.errors import FileSystemError

_DONE = {
    "make": "Made",
    "write": "Wrote",
    "keep": "Kept",
    "start": "Started",
    "stop": "Stopped",
    "remove": "Removed",
}


class Changes:
    def __init__(self, gate: Gate, reporter: Reporter, *, is_dry_run: bool, is_roots: bool) -> None:
        """`is_roots` is false where the user will paste the definition into a panel."""
        if is_roots and not (is_dry_run or gate.is_privileged):
            hint = f"Run `{hints.again_as(0, gate.caller)}`."
            raise FileSystemError("filesystem.denied", "only root can change a service", hint)
        self.reporter, self.is_dry_run = reporter, is_dry_run
        self.count = 0

    def make(self, verb: str, what: str, action: Callable[[], object]) -> None:
        if not self.is_dry_run:
            action()
        self.count += 1
        self.reporter.step(f"Would {verb} {what}." if self.is_dry_run else f"{_DONE[verb]} {what}.")

    def write(self, file: str, data: bytes, *, keeps_earlier: bool = False) -> bool:
        """Return whether it differs. A file that only root could read stays so."""
        before = text.read(file) if files.exists(file) else None
        if before == data:
            return False
        mode = 0o644 if before is None else stat.S_IMODE(os.stat(file).st_mode) & 0o644
        if before is not None and keeps_earlier:
            kept = name_to_keep(file, before)
            self.make(
                "keep",
                f"the definition that was there as {kept}",
                lambda: _put(kept, before, 0o600),
            )
        self.make("write", file, lambda: _put(file, data, mode))
        return True


def name_to_keep(file: str, data: bytes) -> str:
    """No earlier copy is lost. Neither manager reads a file whose name begins with a dot."""
    folder, name = os.path.split(file)
    kept, number = f"{folder}/.{name}.previous", 1
    while files.exists(kept) and not (os.access(kept, os.R_OK) and text.read(kept) == data):
        kept = f"{folder}/.{name}.previous.{(number := number + 1)}"
    return kept


def _put(file: str, data: bytes, mode: int) -> None:
    folder, name = os.path.split(file)
    with OutputFolder.create(folder) as output:
        output.write(name, data, mode)
