"""What `status --check` and its kin ask of one status."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from queen_installer.master.health import NOT_LIVE, Health, describe
from queen_manifests.documents import Document


class Check(NamedTuple):
    liveness: bool = False
    readiness: bool = False
    capacity: bool = False
    ignored: Collection[str] = ()

    @property
    def is_asked(self) -> bool:
        return self.liveness or self.readiness or self.capacity

    def failures(self, health: Health) -> list[Document]:
        if self.capacity or self.readiness:
            issues = health.capacity_issues if self.capacity else health.readiness_issues
            return [issue for issue in issues if issue["code"] not in self.ignored]
        return [{"code": NOT_LIVE}] if self.liveness and not health.status.live else []

    def why_not(self, health: Health) -> str | None:
        if not (failures := self.failures(health)):
            return None
        if reason := health.status.why_not_live():
            return f"no master is live: {reason} ({NOT_LIVE})"
        if health.status.state == "paused":  # That causes the rest, such as the lack of a depth.
            failures = failures[:1]
        return "; ".join(map(describe, failures[:10]))
