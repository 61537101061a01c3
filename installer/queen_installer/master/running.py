"""Whether the live master runs a given binary."""

from __future__ import annotations

import os
from typing import NamedTuple

from queen_host.files import open_regular
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.master.operate import Master
from queen_installer.master.processes import master_sha256, require_proc
from queen_manifests.documents import field
from queen_manifests.errors import CheckFailed
from queen_manifests.values import Sha256


class Running(NamedTuple):
    pid: int
    instance_id: str
    binary_sha256: Sha256
    needs_restart: bool


def compare_running(master: Master, binary: str, binary_sha256: Sha256) -> Running:
    require_proc()
    status = master.look().health.status
    if reason := status.why_not_live():
        message = f"no master is live in {master.state_dir}: {reason}"
        raise CheckFailed("state.not_live", message, "Start the service.")
    master_lock = os.lstat(f"{master.state_dir}/{MASTER_LOCK}")
    with open_regular(binary) as file:
        is_script = file.read(2) == b"#!"
    pid = field(status.document, "pid", int)
    found = master_sha256(pid, master_lock, as_script=is_script)
    return Running(pid, str(status.instance_id), found, found != binary_sha256)
