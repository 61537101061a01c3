from __future__ import annotations

from typing import Any

import click

from queen_installer.cli import container_options as shared
from queen_installer.cli.command import subcommand
from queen_installer.image import compose, container


@subcommand("compose")
@shared.option("--image", "IMAGE", container.image_name, "Default: build Dockerfile.queen.")
@shared.name
@shared.user
@shared.writable
@shared.grace
@shared.image_layout
def command(image: str | None, name: str, **fields: Any) -> None:
    """Print a Compose file for the workers.

    It builds and runs the image of `queen service dockerfile`.

    \b
    Example:
      queen service compose > compose.queen.yaml
    """
    click.echo(compose.render(shared.container_from(**fields), name=name, image=image), nl=False)
