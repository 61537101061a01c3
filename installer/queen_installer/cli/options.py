"""Options that several commands share. Their values are looked up through `Settings`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

import click

from queen_app.given import Given, Setting
from queen_app.settings import APP_DIR, Settings
from queen_host.target import host_target
from queen_installer.cli.command import Rare
from queen_installer.gate import root
from queen_installer.supply import config
from queen_installer.supply.validate import validated_settings
from queen_installer.system import verbose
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


def settings_from(options: Mapping[str, str | None]) -> Settings:
    """Root takes none from a file that another user can change."""
    return Settings(options, os.environ, vet=root.require_roots_setting, on_found=_show_source)


def settings_to_look_with(options: Mapping[str, str | None]) -> Settings:
    """For a command that writes nothing by them, and runs nothing as root."""
    return Settings(options, os.environ, on_found=_show_source)


def following_the_app(
    options: Mapping[str, str | None],
    uses: tuple[Setting[object], ...],
    *,
    may_change_user: bool = True,
    writes_in_storage: bool = False,
) -> Settings:
    return validated_settings(
        partial(settings_from, options), uses, may_change_user, writes_in_storage
    )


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


def _show_source(setting: Setting[object], given: Given[object]) -> None:
    """Not the value: a token, a URL's query or a key pasted for its path would be a secret."""
    verbose.say(f"setting {setting.option[2:]} comes from {given.origin}")
