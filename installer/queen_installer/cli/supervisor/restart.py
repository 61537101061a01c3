"""`queen supervisor restart`."""

from __future__ import annotations

import click

from queen_installer import preload
from queen_installer.cli.command import Rare, subcommand
from queen_installer.cli.output import report, say
from queen_installer.cli.reporter import reporting
from queen_installer.cli.supervisor import shared
from queen_installer.gate.decide import Gate


@subcommand("restart")
@click.option("--dry-run", is_flag=True, help="Only check this release. It need not be live yet.")
@click.option(
    "--overlap", is_flag=True, help="Start the new workers first, so that jobs never wait."
)
@shared.wait_option("Timeout for running jobs, and again for new workers. Default: no fixed limit.")
@shared.ignore_option
@click.option(
    "--force",
    cls=Rare,
    is_flag=True,
    help="Restart even with no systemd or supervisord service, such as under runit.",
)
@shared.common_options
def command(
    dry_run: bool,
    overlap: bool,
    wait: str | None,
    ignored: tuple[str, ...],
    force: bool,
    as_json: bool,
    **given: str | None,
) -> None:
    """Move the workers to this release. Run it once the release is live.

    It checks that this release would start, lets the running jobs finish, and waits until the new
    workers are up. If the check fails, the old workers keep running.

    \b
    Example:
      queen supervisor restart --dry-run    # before the migrations and the switch
      queen supervisor restart
      queen supervisor restart --overlap
    """
    # Not at the top: a probe pays for every import.
    from queen_installer.site.restart import Restart, check_release, restart

    if dry_run and wait:
        raise click.UsageError("--wait does nothing with --dry-run")
    limit = shared.limit(wait)
    with reporting(steps=not as_json) as reporter:
        asked = Restart(Gate(given, preload.code), reporter, ignored, force, overlap)
        if dry_run:
            site = check_release(asked)
            report(
                as_json,
                {"release": site.release, "service": site.service and site.service.name},
                [],
            )
            return
        ready = restart(asked, limit)
    if as_json:
        report(as_json, ready.status, [])
    else:
        count, pid = ready.workers, ready.pid
        say("Ready: ", f"the master (PID {pid}) runs {count} worker{'s' * (count != 1)}.", "green")
