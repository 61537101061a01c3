"""`queen supervisor restart`."""

from __future__ import annotations

from contextlib import ExitStack

import click

from queen_installer.cli.command import subcommand
from queen_installer.cli.output import report, say
from queen_installer.cli.supervisor import shared


@subcommand("restart")
@click.option("--php", metavar="PATH", help="The PHP to ask the app with. Default: the service's.")
@shared.wait_option(
    "How long to wait for jobs, and then for workers. Default: as jobs need, then 120."
)
@shared.ignore_option
@shared.common_options
def command(
    php: str | None, wait: str | None, ignored: tuple[str, ...], as_json: bool, **given: str | None
) -> None:
    """Move the workers to this release. Run it once `current` is switched.

    It checks that this release would start, lets the running jobs finish, and waits until the new
    workers are ready. If the check fails, the old workers keep running.
    """
    # Not at the top: a probe pays for every import.
    from queen_installer.cli.supervisor.next_start import find_service
    from queen_installer.master.restart import restart, stopping_nothing

    def tell(text: str) -> None:
        shared.clear_progress()
        if not as_json:
            say("", text)

    patience = None if wait in (None, shared.AUTO) else shared.patience(wait)
    if patience == 0:
        raise click.BadParameter("a restart always waits, so it cannot be 0", param_hint="--wait")
    with ExitStack() as stack:
        with stopping_nothing():
            master, settings = stack.enter_context(shared.master_of(given))
            service = find_service(master, settings, php)
        health = restart(master, service, patience, ignored, tell)
    if as_json:
        report(as_json, health.document(), [])
    else:
        count, pid = sum(pool.workers for pool in health.pools), health.status.document["pid"]
        say("Ready: ", f"the master (PID {pid}) runs {count} worker{'s' * (count != 1)}.", "green")
