"""The options that `service dockerfile`, `compose` and `kubernetes` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from queen_app.given import Given
from queen_installer.cli.command import Rare
from queen_installer.image import container
from queen_installer.image.container import Account, Container

F = TypeVar("F", bound=Callable[..., object])


def option(
    name: str, metavar: str, parse: Callable[[str], object], text: str, **more: Any
) -> Callable[[F], F]:
    """Declare an option whose value reaches the command parsed, or is refused by its name."""

    def parsed(_context: click.Context, _option: click.Parameter, value: Any) -> object:
        if isinstance(value, tuple):
            return tuple(Given(each, name).parsed(parse) for each in value)
        return None if value is None else Given(value, name).parsed(parse)

    return click.option(
        name, metavar=metavar, callback=parsed, help=text, show_default=True, **more
    )


def rare(
    name: str, parse: Callable[[str], object], text: str, default: str | None = None
) -> Callable[[F], F]:
    return option(name, "PATH", parse, text, default=default, cls=Rare)


_STOCK = Container()
user = option("--user", "UID[:GID]", Account.parse, "Who runs it.", default=str(_STOCK.account))
writable = option(
    "--writable", "DIR", container.text, "One more scratch folder for jobs.", multiple=True
)
name = option(
    "--name", "NAME", container.service_name, "The service's name.", default="queen-supervisor"
)
grace = click.option(
    "--shutdown-grace",
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    default=_STOCK.shutdown_grace,
    show_default=True,
    help="The app's shutdown_grace.",
)


def image_layout(function: F) -> F:
    """Where things are in an image that the printed Dockerfile did not make."""
    for decorate in (
        rare("--queen", container.text, "Probe with this `queen` in the image, not with artisan."),
        rare("--init", container.text, "tini, in the image.", _STOCK.init),
        rare("--launcher", container.text, "The launcher, in the image.", _STOCK.launcher),
        rare("--php", container.text, "PHP, in the image.", _STOCK.php),
        rare("--app-dir", container.absolute_path, "The app, in the image.", _STOCK.app),
    ):
        function = decorate(function)
    return function


def container_from(user: Account, app_dir: str = container.APP, **fields: Any) -> Container:
    chosen = Container(account=user, app=app_dir, **fields)
    chosen.require_nothing_hidden()
    return chosen
