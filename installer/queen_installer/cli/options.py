"""Options that several commands share. Their values are looked up through `Settings`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TypeVar

import click

from queen_app.given import Given, Setting
from queen_app.settings import APP_DIR, Settings
from queen_host.target import host_target
from queen_installer import config, verbose
from queen_installer.cli.command import Rare
from queen_manifests.targets import BY_NAME, Target, parse_target

F = TypeVar("F", bound=Callable[..., object])

_COMMON = (APP_DIR, config.BASE_URL, config.KEY)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
grace_option = click.option(
    "--shutdown-grace",
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    help="The master's shutdown_grace. Default: the last status document's, else 75.",
)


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
        metavar="OS-ARCH",
        multiple=multiple,
        help=text,
        shell_complete=lambda _c, _p, start: [name for name in BY_NAME if name.startswith(start)],
    )


def settings_from(options: Mapping[str, str | None], *, any_dotenv: bool = False) -> Settings:
    return Settings(options, os.environ, any_dotenv=any_dotenv, on_found=_show_source)


def chosen_target(text: str | None) -> Target:
    return Given(text, "--target").parsed(parse_target) if text else host_target()


def chosen_targets(texts: tuple[str, ...]) -> list[Target]:
    return list(dict.fromkeys(Given(text, "--target").parsed(parse_target) for text in texts))


def _show_source(setting: Setting[object], given: Given[object]) -> None:
    """Not the value: a token, a URL's query or a key pasted for its path would be a secret."""
    verbose.say(f"setting {setting.option[2:]} comes from {given.origin}")
