from __future__ import annotations

import click

from queen_installer.cli.command import subcommand
from queen_installer.cli.service import container_options as shared
from queen_installer.image import dockerfile, values


@subcommand("dockerfile")
@shared.option("--base", "IMAGE", values.base_image, "Your app's image.", default=dockerfile.BASE)
def command(base: str) -> None:
    """Print a Dockerfile that adds the engine to your app's image.

    The build needs the two files that `queen init` writes. You can also paste the lines into your
    own Dockerfile.

    \b
    Example:
      queen service dockerfile --base app > Dockerfile.queen
    """
    click.echo(dockerfile.render(base), nl=False)
