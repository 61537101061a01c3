"""`queen doctor`: every check, as the service would see the host."""

from __future__ import annotations

from queen_installer.gate.decide import Gate
from queen_installer.master.configuration import LIMIT
from queen_installer.site import checks, releases
from queen_installer.site.checks.findings import Findings
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site, as_workers
from queen_installer.site.setup import SiteOptions, resolve
from queen_installer.system import inputs
from queen_installer.system.reporter import Reporter
from queen_manifests.documents import Document


def examine(
    gate: Gate, options: SiteOptions, saved: str | None, grace: int | None, reporter: Reporter
) -> Findings:
    def run_checks(site: Site) -> Document:
        checks.examine(inspection := Inspection(site, saved=saved, grace=grace))
        return inspection.findings.document()

    findings = Findings()
    with findings.checking("app"):
        gate.caller.app.require()
        if not (options.unit or gate.caller.app.is_app):
            raise releases.wrong_folder(gate.caller.app)
        if saved:
            inputs.hold(saved, LIMIT)
        return as_workers(resolve(gate, options), run_checks, Findings.parse, reporter)
    return findings
