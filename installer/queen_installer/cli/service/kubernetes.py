from __future__ import annotations

from typing import Any

import click

from queen_app.given import Given
from queen_installer.cli.command import subcommand
from queen_installer.cli.service import container_options as shared
from queen_installer.image import container, kubernetes, values
from queen_installer.image.kubernetes import Deployment


@subcommand("kubernetes")
@shared.option("--image", "IMAGE", values.text, "An image with the engine.", default="app:latest")
@shared.option(
    "--env-from",
    "KIND/NAME",
    values.env_source,
    "Take the app's variables from secret/NAME or configmap/NAME. Repeatable.",
    multiple=True,
)
@shared.option("--requests", "LIST", values.quantities, "Such as cpu=500m,memory=512Mi.")
@shared.option("--limits", "LIST", values.quantities, "Such as memory=1Gi.")
@click.option(
    "--replicas",
    metavar="N",
    type=click.IntRange(0, 10_000),
    help="How many pods. More than one needs --coordinated. Leave it out under an autoscaler.",
)
@click.option(
    "--coordinated",
    is_flag=True,
    help="Turn on Queen's coordination between pods, and use rolling updates.",
)
@shared.container_options
@shared.rare(
    "--state-dir",
    values.absolute_path,
    "The state directory, if your app sets its own.",
    default=container.STATE_DIR,
)
def command(
    image: str,
    env_from: tuple[dict[str, object], ...],
    requests: dict[str, str] | None,
    limits: dict[str, str] | None,
    replicas: int | None,
    coordinated: bool,
    name: str,
    **fields: Any,
) -> None:
    """Print a Deployment for the workers.

    Its image must have the engine, which `queen service dockerfile` adds. Commit the file, and
    edit it as you need.

    \b
    Example:
      queen service kubernetes --image app:42 --app-dir /var/www/html \\
        --env-from secret/app > queen.yaml
    """
    if replicas and replicas > 1 and not coordinated:
        raise Given("", "--replicas").invalid(
            "without coordination, each pod would start enough workers for the whole queue",
            "Add --coordinated, or keep one replica and raise the pools' max_processes.",
        )
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    deployment = Deployment(name, image, replicas, coordinated, env_from, resources)
    workers = container.Container(**fields)
    workers.require_nothing_hidden()
    click.echo(kubernetes.render(workers, deployment), nl=False)
