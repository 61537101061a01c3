from __future__ import annotations

from typing import Any

import click

from queen_installer.cli.command import Rare, subcommand
from queen_installer.cli.service import shared
from queen_installer.system.paths import unresolved


@subcommand("systemd")
@shared.service_options
@click.option(
    "--hardened/--no-hardened",
    cls=Rare,
    default=None,
    help="Run the master and its jobs in a sandbox. Default: as the service does now.",
)
@click.option(
    "--writable",
    cls=Rare,
    metavar="DIR",
    multiple=True,
    help="One more folder that jobs write. Implies --hardened. Repeatable.",
)
def command(hardened: bool | None, writable: tuple[str, ...], **given: Any) -> None:
    """Install this app's systemd service, or print its unit.

    \b
    Example:
      sudo queen service systemd --install --user www-data
    """
    folders = tuple(map(unresolved, writable))
    if folders and hardened is False:
        raise click.UsageError("--writable does nothing with --no-hardened")
    shared.run("systemd", hardened=hardened, writable=folders, **given)
