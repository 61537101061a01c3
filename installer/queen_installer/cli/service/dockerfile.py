from __future__ import annotations

import click

from queen_installer.cli.command import subcommand
from queen_installer.cli.service import container_options as shared
from queen_installer.image import dockerfile, values


@subcommand("dockerfile")
@shared.option(
    "--base", "IMAGE", values.base_image, "Your app's stage or image.", default=dockerfile.BASE
)
def command(base: str) -> None:
    """Print the Dockerfile stages that add the engine to your app.

    Name the last stage of your Dockerfile `app`, append these, and build the target
    `queen-workers`. The build needs the two files that `queen init` writes.

    \b
    Example:
      queen service dockerfile >> Dockerfile
    """
    if base == dockerfile.BASE:
        dockerfile.require_base_stage(1)
    click.echo(dockerfile.render(base), nl=False)
