from __future__ import annotations

import click

from queen_app.settings import PIN
from queen_installer.cli import container_options as shared
from queen_installer.cli.command import Rare, subcommand
from queen_installer.image import container, dockerfile
from queen_installer.image.container import Account
from queen_installer.image.dockerfile import path_in_app
from queen_installer.supply import config


@subcommand("dockerfile")
@shared.option(
    "--base", "IMAGE", container.image_name, "PHP with your extensions.", default=dockerfile.BASE
)
@shared.option(
    "--dist", "DIR", path_in_app, "The app's copy of `make dist`.", default=dockerfile.DIST
)
@shared.user
@shared.writable
@shared.option(PIN.option, "HEX", PIN.parse, "The pin, for a lock that was made by one.", cls=Rare)
@shared.rare(config.KEY.option, path_in_app, "The signer's public key, in the app.")
@shared.option(config.IDENTITY.option, "ID", container.text, config.IDENTITY.meaning, cls=Rare)
@shared.option(config.ISSUER.option, "URL", container.text, config.ISSUER.meaning, cls=Rare)
@shared.rare(config.TRUSTED_ROOT.option, path_in_app, "Sigstore's trust root, in the app.")
def command(
    base: str, dist: str, user: Account, writable: tuple[str, ...], **trust: str | None
) -> None:
    """Print a Dockerfile for the workers. Its image has no Python.

    \b
    Example:
      queen service dockerfile > Dockerfile.queen
    """
    given = {f"--{name.replace('_', '-')}": text for name, text in sorted(trust.items()) if text}
    chosen = shared.container_from(user, writable=writable)
    click.echo(dockerfile.render(chosen, base=base, dist=dist, trust=given), nl=False)
