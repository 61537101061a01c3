"""What the actions share: their options, and the master that they act on."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click

from queen_app.settings import APP_DIR, STATE_DIR
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import Rare
from queen_installer.cli.options import F
from queen_installer.cli.reporter import reporting
from queen_installer.gate.decide import Gate
from queen_installer.master.errors import NoStatus, StateDenied
from queen_installer.master.health import IGNORABLE
from queen_installer.master.operate import Master
from queen_installer.site import probe
from queen_installer.system.inputs import seconds
from queen_manifests.errors import WrongOwner

# `--wait` with no number.
AUTO = "auto"

instance_option = click.option(
    "--instance", cls=Rare, metavar="ID", help="Fail unless the master is this instance."
)
ignore_option = click.option(
    "--ignore",
    "ignored",
    metavar="CODE",
    multiple=True,
    type=click.Choice(IGNORABLE),
    help="Do not fail for this issue, such as queue_depth_unavailable. Repeatable.",
)


def wait_option(text: str) -> Callable[[F], F]:
    return click.option("--wait", metavar="[SECONDS]", is_flag=False, flag_value=AUTO, help=text)


def common_options(function: F) -> F:
    """With artisan's own options, which a script written for Queen's command may pass."""
    flags: list[tuple[tuple[str, ...], str, Callable[[click.Context], None]]] = [
        (("--no-interaction", "-n"), "Ignored, for compatibility with artisan.", lambda _: None),
        (("--no-ansi",), "Print no colour.", lambda _: os.environ.update(NO_COLOR="1")),
        (
            ("--ansi",),
            "Use colour even in a pipe.",
            lambda context: setattr(context, "color", True),
        ),
        (("--quiet", "-q"), "Print nothing but errors.", _silence),
    ]
    for names, text, effect in flags:
        function = click.option(
            *names,
            cls=Rare,
            is_flag=True,
            expose_value=False,
            callback=lambda context, _option, is_set, effect=effect: is_set and effect(context),
            help=text,
        )(function)
    return options.setting_options(APP_DIR, STATE_DIR)(options.json_option(function))


def _silence(_: click.Context) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def limit(text: str | None) -> float | None:
    """For a command that always waits."""
    if (found := None if text in (None, AUTO) else patience(text)) == 0:
        raise click.BadParameter(
            "this command always waits, so it cannot be 0", param_hint="--wait"
        )
    return found


def patience(text: str | None) -> float:
    try:
        return 0 if text in (None, "0") else seconds(str(text))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--wait") from None


@contextmanager
def master_of(
    given: Mapping[str, str | None], *, steps: bool = False, seconds: float = 0
) -> Iterator[Master]:
    """Yield the app's master, as the owner of its state directory. Root waits `seconds` for one."""
    gate = Gate(given, preload.code)
    try:
        path, owner = probe.locate_with_owner(gate, seconds)
        gate.become(owner)
        with reporting(steps=steps) as reporter:
            yield probe.master_of(gate.caller, path, reporter)
    except WrongOwner as error:  # Queen's own command exits with 1, and probes rely on it.
        raise StateDenied("state.denied", error.message, error.hint) from None
    except (NoStatus, StateDenied) as error:
        from queen_installer.site.access import explained  # A probe pays for every import.

        raise explained(gate, error) from None
