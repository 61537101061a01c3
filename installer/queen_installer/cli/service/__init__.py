"""`queen service`: a subcommand for each service manager, and for each part of an image."""

from importlib import import_module

import click

from queen_installer.cli.command import Group

_COMMANDS = ("systemd", "supervisord", "dockerfile", "compose", "kubernetes")


class _Lazy(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):  # click would cut the longer lines short.
            formatter.write_dl([(name, _load(name).get_short_help_str(200)) for name in _COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _COMMANDS else None


def _load(name: str) -> click.Command:
    found: click.Command = import_module(f"{__package__}.{name}").command
    return found


@click.group("service", cls=_Lazy)
def command() -> None:
    """Install or print what keeps the master running.

    \b
    Example:
      sudo queen service systemd --install --user www-data
    """
