"""What the actions share: their options, the master that they act on, and a line of progress."""

from __future__ import annotations

import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click

from queen_app.given import Given, Place
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_installer.cli import options
from queen_installer.cli.command import Rare
from queen_installer.cli.options import F
from queen_installer.master.errors import NoStatus, StateDenied
from queen_installer.master.health import IGNORABLE
from queen_installer.master.operate import Master
from queen_installer.system.inputs import seconds
from queen_manifests.errors import printable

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
        (("--no-interaction", "-n"), "Accepted as by artisan. Nothing here asks.", lambda _: None),
        (("--no-ansi",), "Print no colour.", lambda _: os.environ.update(NO_COLOR="1")),
        (
            ("--ansi",),
            "Print colour to a file too.",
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


def patience(text: str | None) -> float:
    try:
        return 0 if text in (None, "0") else seconds(str(text))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--wait") from None


@contextmanager
def master_of(given: Mapping[str, str | None]) -> Iterator[tuple[Master, Settings]]:
    settings = options.settings_from(given, any_dotenv=True)
    try:
        yield Master(settings.state_dir(), settings.app, Progress()), settings
    except StateDenied as error:
        if error.user and os.geteuid() != 0:
            error.hint = f"Run it as that user: `{_with_sudo(error.user.name, settings)}`."
        raise
    except NoStatus as error:
        from queen_installer.service.site import hint_if_above_the_app

        error.hint = hint_if_above_the_app(settings.app) or error.hint
        raise
    finally:
        clear_progress()


def _with_sudo(user: str, settings: Settings) -> str:
    """Never as root: the deploy user can change `bin/queen`. sudo drops variables and PATH."""
    words = ["sudo", "-u", f"#{user}" if user.isdigit() else user, *sys.argv]
    for setting in (APP_DIR, STATE_DIR):
        found: Given[str] | None = settings.given(setting)
        if found and found.source is Place.VARIABLE:
            words += [setting.option, found.value]
    return shlex.join(words)


class Progress:
    """One line on a terminal, which is written over as the wait goes on."""

    shown = ""

    def __init__(self) -> None:
        self._started = time.monotonic()

    def __call__(self, text: str) -> None:
        waited = int(time.monotonic() - self._started)
        line = printable(f"Waiting ({waited} s): {text}")
        if waited and line != Progress.shown and _has_terminal():
            Progress.shown = line
            width = os.get_terminal_size(2).columns or 80
            os.write(2, f"\r\x1b[K{line[: width - 1]}".encode())


def clear_progress() -> None:
    if Progress.shown:
        Progress.shown = ""
        os.write(2, b"\r\x1b[K")


def _has_terminal() -> bool:
    """Under --quiet, stdout is none."""
    return os.isatty(1) and os.isatty(2) and os.environ.get("TERM") != "dumb"
