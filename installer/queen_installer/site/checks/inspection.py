"""One run of checks: the site, what the user said, and what earlier checks have learnt."""

from __future__ import annotations

import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from queen_installer.master.configuration import Configuration
from queen_installer.master.timing import Timing, from_status
from queen_installer.site.checks.findings import Findings
from queen_installer.site.model import Site
from queen_manifests.errors import QueenError


@dataclass
class Inspection:
    site: Site
    findings: Findings = field(default_factory=Findings)
    # Issues of the master's that are not to fail it.
    ignored: Collection[str] = ()
    # A file of saved configuration, in place of asking the app.
    saved: str | None = None
    grace: int | None = None
    # A definition that is not installed yet will make the state directory.
    will_make_state: bool = False
    # The user vouches for what starts the master, by `restart --force` or a new service's name.
    is_forced: bool = False

    # The launcher that was seen to start the engine, and what the app then said.
    started: str | None = None
    app_config: Configuration | None = None
    boot_seconds: float = 0

    @cached_property
    def can_act(self) -> bool:
        return self.site.can_act

    @property
    def timing(self) -> Timing:
        timing = self.app_config.timing if self.app_config else Timing()
        with suppress(QueenError):
            timing = timing if self.app_config else from_status(self.site.state_dir)
        if self.grace is None:
            return timing
        return timing._replace(shutdown_grace=self.grace, origin="--shutdown-grace")

    @property
    def install_command(self) -> str:
        service, user = self.site.service, shlex.quote(self.site.user_name or "USER")
        return (
            service.install_command
            if service
            else f"sudo queen service systemd --install --user {user}"
        )
