from __future__ import annotations

import sys

import click

from queen_app.settings import STATE_DIR
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import Rare, subcommand
from queen_installer.cli.output import CHECK_FAILED, as_typed, report, safe, say
from queen_installer.cli.reporter import reporting
from queen_installer.gate.decide import Gate
from queen_installer.site.doctor import examine
from queen_installer.site.setup import SiteOptions
from queen_installer.supply import config as known

_FILE = click.Path(readable=False)
_LABELS = {
    "ok": ("ok", "green"),
    "problem": ("PROBLEM", "red"),
    "note": ("note", "yellow"),
    "not_proved": ("not proved", "yellow"),
}


@subcommand("doctor")
@options.setting_options(*known.APP, STATE_DIR, *known.TRUST)
@click.option("--user", metavar="USER", help="Who runs jobs. Default: the service's user.")
@click.option("--php", metavar="PATH", help="The workers' PHP. Default: the service's.")
@click.option(
    "--unit", cls=Rare, metavar="FILE", type=_FILE, help="Check this file, not the installed one."
)
@click.option(
    "--config",
    cls=Rare,
    metavar="FILE",
    type=_FILE,
    help="Saved `queen:supervisor-config` output, instead of booting the app.",
)
@click.option(
    "--shutdown-grace",
    cls=Rare,
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    help="Use this shutdown_grace instead of the app's.",
)
@options.json_option
def command(
    user: str | None,
    php: str | None,
    unit: str | None,
    config: str | None,
    shutdown_grace: int | None,
    as_json: bool,
    **given: str | None,
) -> None:
    """Check that the workers run, and will stop cleanly. Print each fix.

    It finds this app's service by itself, and runs the checks as that service's user.

    \b
    Example:
      sudo queen doctor
    """
    gate = Gate(given, preload.code_and_trust)
    with reporting(steps=False) as reporter:
        examined = examine(gate, SiteOptions(user, php, unit), config, shutdown_grace, reporter)
    findings = [
        each._replace(message=safe(each.message), fix=each.fix and as_typed(safe(each.fix)))
        for each in examined
    ]
    count = len(examined.problems)
    if as_json:
        report(True, {"ok": not count, "findings": [each._asdict() for each in findings]}, [])
    else:
        for finding in findings:
            label, colour = _LABELS[finding.status]
            say(f"{label:11}{finding.check:9}", examined.brief(finding.message), colour)
            if finding.fix:
                say(f"{'':11}{'fix':9}", finding.fix, "cyan")
        say("", f"{count or 'No'} problem{'' if count == 1 else 's'} found.")
    if count:
        sys.exit(CHECK_FAILED)
