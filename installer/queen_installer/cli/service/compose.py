from __future__ import annotations

from typing import Any

import click

from queen_installer.cli.command import subcommand
from queen_installer.cli.service import container_options as shared
from queen_installer.image import compose, values


@subcommand("compose")
@shared.option(
    "--image", "IMAGE", values.text, "An image with the engine. Default: build Dockerfile.queen."
)
@shared.container_options
def command(image: str | None, name: str, **fields: Any) -> None:
    """Print a Compose file for the workers.

    It builds the Dockerfile that `queen service dockerfile` prints, and mounts the app's .env.

    \b
    Example:
      queen service compose --app-dir /var/www/html > compose.queen.yaml
    """
    click.echo(compose.render(shared.container_from(**fields), name=name, image=image), nl=False)
