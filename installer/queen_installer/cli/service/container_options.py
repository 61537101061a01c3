"""The options that `service compose` and `service kubernetes` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

from queen_app.given import Given
from queen_installer.cli.command import Rare
from queen_installer.image import values
from queen_installer.image.container import Container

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
_SHARED = (
    option(
        "--app-dir",
        "DIR",
        values.absolute_path,
        "The app's folder in the image.",
        default=_STOCK.app_dir,
    ),
    option(
        "--name", "NAME", values.service_name, "The service's name.", default="queen-supervisor"
    ),
    option(
        "--user",
        "UID[:GID]",
        values.UidGid.parse,
        "Who runs the workers. It must be able to write storage.",
        default=str(_STOCK.user),
    ),
    click.option(
        "--shutdown-grace",
        metavar="SECONDS",
        type=click.IntRange(0, 86_400),
        default=_STOCK.shutdown_grace,
        show_default=True,
        help="The shutdown_grace in your config/queen.php.",
    ),
    rare("--php", values.text, "The PHP binary in the image.", _STOCK.php),
    rare("--launcher", values.text, "The exported launcher in the image.", _STOCK.launcher),
    rare("--init", values.text, "Use this tini in the image, instead of the platform's init."),
    rare("--queen", values.text, "Run health checks with this `queen` in the image, not artisan."),
)


def container_options(function: F) -> F:
    """Add --name, and an option for each field of a `Container` but its state directory."""
    for decorate in reversed(_SHARED):
        function = decorate(function)
    return function
