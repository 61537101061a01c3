from __future__ import annotations

from typing import Any

from queen_installer.cli.command import subcommand
from queen_installer.cli.service import shared


@subcommand("supervisord")
@shared.service_options
def command(**given: Any) -> None:
    """Install this app's supervisord program, or print it.

    Without root, as on Forge, --install prepares the app and prints the program for you to paste.

    \b
    Example:
      sudo queen service supervisord --install --user www-data
    """
    shared.run("supervisord", **given)
