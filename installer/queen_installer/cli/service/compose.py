from __future__ import annotations

from typing import Any

import click

from queen_installer.cli.command import subcommand
from queen_installer.cli.service import container_options as shared
from queen_installer.image import compose, values
from queen_installer.image.container import Container


@subcommand("compose")
@shared.option(
    "--image", "IMAGE", values.text, "An image with the engine. Default: build your Dockerfile."
)
@shared.container_options
def command(image: str | None, name: str, **fields: Any) -> None:
    """Print a Compose file for the workers.

    It builds the stage that `queen service dockerfile` adds to your Dockerfile, and mounts the
    app's .env. Commit the file, and edit it as you need.

    \b
    Example:
      queen service compose --app-dir /var/www/html > compose.queen.yaml
    """
    click.echo(compose.render(Container(**fields), name=name, image=image), nl=False)
