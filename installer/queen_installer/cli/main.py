"""`queen`: find the subcommand and run it."""

import gc
from importlib import import_module

import click

from queen_installer.cli.command import Group
from queen_installer.cli.output import program, run

COMMANDS = (
    "supervisor-install",
    "lock",
    "mirror",
    "vendor",
    "verify",
    "list",
    "prune",
    "trust-update",
    "service",
    "doctor",
    "supervisor",
)


class _LazyGroup(Group):
    """Imports only the subcommand that runs, because a probe pays for every import."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(
            f"{__package__}.{cmd_name.replace('-', '_')}"
        ).command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="queen-supervisor-installer", message="%(package)s %(version)s")
def queen() -> None:
    """Install, verify and operate queen-supervisor, the master of Queen's Laravel workers.

    \b
    Example:
      queen supervisor-install
      queen-supervisor --php php --artisan artisan

    \b
    Shell completion (also zsh_source and fish_source):
      eval "$(_QUEEN_COMPLETE=bash_source queen)"
    """


def main() -> None:
    # Imports make most of our objects, and they all live to the end. Collecting among them,
    # on the way and again at exit, would be a tenth of the run.
    gc.set_threshold(200_000)
    try:
        run(queen, program())
    finally:
        gc.freeze()
