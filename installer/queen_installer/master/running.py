"""Whether the live master runs a given binary."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from queen_host.files import open_regular
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.master.operate import Master
from queen_installer.master.processes import master_sha256, require_proc
from queen_manifests.documents import Document, field, text
from queen_manifests.errors import CheckFailed
from queen_manifests.values import Sha256


class Running(NamedTuple):
    pid: int
    instance_id: str
    # The SHA-256 of what the process runs, and of the file that it was started on.
    program: Sha256
    script: Sha256

    @classmethod
    def parse(cls, reply: Document) -> Running:
        digests = (text(reply, key, Sha256) for key in ("program", "script"))
        return cls(field(reply, "pid", int), field(reply, "instance_id", str), *digests)

    def sha256_to_match(self, binary: str) -> Sha256:
        """If `binary` is a script, the process is its interpreter."""
        with open_regular(binary) as file:
            return self.script if file.read(2) == b"#!" else self.program


def hash_running(master: Master) -> Document:
    """Return what `Running.parse` takes. Only the master's own user can look."""
    require_proc()
    status = master.look().health.status
    if reason := status.why_not_live():
        message = f"no master is live in {master.state_dir}: {reason}"
        raise CheckFailed("state.not_live", message, "Start the service.")
    master_lock, pid = (
        os.lstat(f"{master.state_dir}/{MASTER_LOCK}"),
        field(status.document, "pid", int),
    )
    program = script = master_sha256(pid, master_lock, as_script=False)
    with suppress(CheckFailed):  # A reinstall may have removed that file.
        script = master_sha256(pid, master_lock, as_script=True)
    return {
        "pid": pid,
        "instance_id": str(status.instance_id),
        "program": program,
        "script": script,
    }
