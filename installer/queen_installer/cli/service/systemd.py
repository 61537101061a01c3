from __future__ import annotations

from typing import Any

import click

from queen_installer.cli.command import Rare, subcommand
from queen_installer.cli.service import shared
from queen_installer.service.plan import require_text
from queen_installer.service.site import unresolved


@subcommand("systemd")
@shared.service_options
@click.option(
    "--hardened", cls=Rare, is_flag=True, help="Run the master and its jobs in a sandbox."
)
@click.option(
    "--writable",
    cls=Rare,
    metavar="DIR",
    multiple=True,
    help="One more folder that jobs write. Implies --hardened. Repeatable.",
)
def command(hardened: bool, writable: tuple[str, ...], **given: Any) -> None:
    """Install this app's systemd service, or print its unit.

    \b
    Example:
      sudo queen service systemd --install
    """
    folders = [unresolved(folder) for folder in writable]
    require_text(*folders)
    shared.run("systemd", folders if hardened or folders else None, **given)
