"""One run of `queen service systemd` or `supervisord`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from queen_installer.service import supervisord, systemd
from queen_installer.service.plan import Plan
from queen_installer.service.unit import Manager


class Job(NamedTuple):
    manager: Manager
    plan: Plan
    # The folders that a hardened unit leaves writable. None for no sandbox.
    writable: Sequence[str] | None
    is_dry_run: bool
    wait: float
    # Is told each change, and what the user should know.
    tell: Callable[[str], None]
    show: Callable[[str], None]
    progress: Callable[[str], None]

    @property
    def is_pasted(self) -> bool:
        """With no root, as on Forge, the user hands the program to supervisord."""
        return self.manager == "supervisord" and os.geteuid() != 0

    def render(self, plan: Plan, state_dir: str) -> str:
        if self.manager == "systemd":
            return systemd.render(plan, state_dir, self.writable)
        return supervisord.render(plan)

    def did(self, done: str, to_do: str, what: str) -> None:
        self.tell(f"Would {to_do} {what}." if self.is_dry_run else f"{done} {what}.")
