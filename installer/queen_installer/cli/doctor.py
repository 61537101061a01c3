from __future__ import annotations

import sys

import click

from queen_app.settings import PIN, STATE_DIR
from queen_installer import config
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, report
from queen_installer.doctor.examine import Request, examine

_FILE = click.Path(readable=False)


@subcommand("doctor")
@options.setting_options(*config.APP, PIN, STATE_DIR)
@click.option("--user", help="Who runs the service. Default: the unit's user, else the master's.")
@click.option("--php", metavar="PATH", help="The workers' PHP. Default: the unit's, else on PATH.")
@click.option("--unit", metavar="FILE", type=_FILE, help="A systemd or supervisord file to check.")
@click.option(
    "--config", metavar="FILE", type=_FILE, help="Saved `queen:supervisor-config` output."
)
@options.grace_option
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
    """Say why the engine would not start or stop cleanly here, and the fix.

    \b
    Example:
      queen doctor --user www-data --unit /etc/systemd/system/queen-supervisor.service
    """
    findings = examine(Request(given, user, php, unit, config, shutdown_grace))
    lines = []
    for finding in findings:
        status = finding.status.upper() if finding.fix else finding.status
        lines.append(f"{status:8}{finding.check:10}{finding.message}")
        if finding.fix:
            lines.append(f"{'':8}{'fix':10}{finding.fix}")
    count = len(findings.problems)
    lines.append(f"{count or 'No'} problem{'' if count == 1 else 's'} found.")
    document = {"ok": not count, "findings": [finding._asdict() for finding in findings]}
    report(as_json, document, lines)
    if count:
        sys.exit(CHECK_FAILED)
