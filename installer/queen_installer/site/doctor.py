"""`queen doctor`: every check, as the service would see the host."""

from __future__ import annotations

from queen_app.settings import Settings
from queen_installer.site import checks
from queen_installer.site.checks.findings import Findings
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import SiteOptions, resolve
from queen_installer.system.reporter import Reporter


def examine(
    caller: Settings, options: SiteOptions, saved: str | None, grace: int | None, reporter: Reporter
) -> Findings:
    findings = Findings()
    with findings.checking("app"):
        site = resolve(caller, options, reporter)
        checks.examine(Inspection(site, findings, saved=saved, grace=grace))
    return findings
