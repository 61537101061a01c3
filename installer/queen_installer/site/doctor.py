"""`queen doctor`: every check, as the service would see the host."""

from __future__ import annotations

from queen_app.settings import Settings
from queen_installer.site import checks
from queen_installer.site.checks.findings import Findings
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Wishes, resolve
from queen_installer.system.voice import Voice


def examine(
    caller: Settings, wishes: Wishes, saved: str | None, grace: int | None, voice: Voice
) -> Findings:
    findings = Findings()
    with findings.checking("app"):
        site = resolve(caller, wishes, voice)
        checks.examine(Inspection(site, findings, saved=saved, grace=grace))
    return findings
