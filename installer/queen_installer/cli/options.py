"""Options that several commands share. Their values are looked up through `Settings`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import click

from queen_app.given import Given, Setting
from queen_app.settings import APP_DIR, Settings
from queen_host.target import host_target
from queen_installer import preload
from queen_installer.cli.command import Rare
from queen_installer.gate.decide import Gate
from queen_installer.supply import config
from queen_installer.supply.validate import validated
from queen_manifests.targets import BY_NAME, Target, parse_target

F = TypeVar("F", bound=Callable[..., object])

_COMMON = (APP_DIR, config.BASE_URL, config.KEY)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def setting_options(*settings: Setting[object]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for setting in reversed(settings):
            metavar, text = setting.metavar, setting.meaning
            # A Path only so that shells complete file names. Settings does the checking.
            is_path = metavar.endswith(("DIR", "FILE"))
            kind = click.Path(readable=False) if is_path else click.STRING
            function = click.option(
                setting.option,
                cls=click.Option if setting in _COMMON else Rare,
                metavar=metavar,
                type=kind,
                help=text,
            )(function)
        return function

    return decorate


def target_option(text: str, *, multiple: bool = False) -> Callable[[F], F]:
    return click.option(
        "--target",
        "targets" if multiple else "target",
        cls=Rare,
        metavar="OS-ARCH",
        multiple=multiple,
        help=text,
        shell_complete=lambda _c, _p, start: [name for name in BY_NAME if name.startswith(start)],
    )


def through_the_gate(
    given: Mapping[str, str | None],
    uses: tuple[Setting[object], ...],
    destination: str | None = None,
) -> Settings:
    """Return the checked settings of a command on the release's files, as the user for it."""
    return validated(Gate(given, preload.code_and_trust).for_release(destination), uses)


def refuse_with(
    mode: str,
    given: Mapping[str, str | None],
    unused: Iterable[Setting[object]],
    others: Mapping[str, object] = {},
) -> None:
    """An option that would be ignored is refused."""
    typed = {**{setting.option: given[setting.name] for setting in unused}, **others}
    if names := [name for name, value in typed.items() if value]:
        raise click.UsageError(f"{names[0]} is not used with {mode}.")


def chosen_target(text: str | None) -> Target:
    return Given(text, "--target").parsed(parse_target) if text else host_target()


def chosen_targets(texts: tuple[str, ...]) -> list[Target]:
    return list(dict.fromkeys(Given(text, "--target").parsed(parse_target) for text in texts))
