from __future__ import annotations

from typing import Any

import click

from queen_app.given import Given
from queen_installer.cli import container_options as shared
from queen_installer.cli.command import subcommand
from queen_installer.image import container, kubernetes
from queen_installer.image.kubernetes import Deployment, env_source, quantities


@subcommand("kubernetes")
@shared.option("--image", "IMAGE", container.image_name, "The image.", default="app:latest")
@shared.option(
    "--env-from", "KIND/NAME", env_source, "secret/NAME or configmap/NAME.", multiple=True
)
@shared.option("--requests", "LIST", quantities, "Such as cpu=500m,memory=512Mi.")
@shared.option("--limits", "LIST", quantities, "Such as memory=1Gi.")
@click.option(
    "--replicas",
    metavar="N",
    type=click.IntRange(0, 10_000),
    default=1,
    help="How many masters. More than one needs --coordinated.",
)
@click.option("--coordinated", is_flag=True, help="Turn on Queen's coordination, and roll updates.")
@shared.name
@shared.user
@shared.writable
@shared.grace
@shared.image_layout
@shared.rare(
    "--state-dir", container.absolute_path, "The state directory.", default=container.STATE_DIR
)
def command(
    image: str,
    env_from: tuple[dict[str, object], ...],
    requests: dict[str, str] | None,
    limits: dict[str, str] | None,
    replicas: int,
    coordinated: bool,
    name: str,
    **fields: Any,
) -> None:
    """Print a Deployment for the workers.

    It runs the image of `queen service dockerfile`.

    \b
    Example:
      queen service kubernetes --image app:42 --env-from secret/app
    """
    if replicas > 1 and not coordinated:
        raise Given("", "--replicas").invalid(
            "masters that do not coordinate each start workers for the whole backlog",
            "Add --coordinated, or keep one replica and raise the pools' max_processes.",
        )
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    deployment = Deployment(name, image, replicas, coordinated, env_from, resources)
    click.echo(kubernetes.render(shared.container_from(**fields), deployment), nl=False)
