"""`queen`: find the subcommand and run it."""

import gc
from importlib import import_module

import click

from queen_installer.cli.command import Group
from queen_installer.cli.output import program, run
from queen_manifests.errors import UsageError

SECTIONS = {
    "Everyday commands": ("init", "supervisor-install", "service", "supervisor", "doctor", "lock"),
    "Other commands": ("export", "verify", "list", "prune", "mirror", "vendor", "trust-update"),
}
COMMANDS = tuple(name for names in SECTIONS.values() for name in names)
# What people type when they mean another command.
_MEANT = {
    **dict.fromkeys(
        ("install", "supervisor:install", "queen:supervisor-install"), "supervisor-install"
    ),
    **{
        name: f"supervisor {name}"
        for name in ("status", "restart", "pause", "continue", "terminate")
    },
    **{
        name: f"service {name}"
        for name in ("systemd", "supervisord", "dockerfile", "compose", "kubernetes")
    },
}


class _LazyGroup(Group):
    """Imports only the subcommand that runs, because a probe pays for every import."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, _load(name).get_short_help_str(200)) for name in names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _MEANT and not ctx.resilient_parsing:
            message, meant = f"there is no command {cmd_name!r}", _MEANT[cmd_name]
            raise UsageError("usage.invalid", message, f"Did you mean `queen {meant}`?")
        return _load(cmd_name) if cmd_name in COMMANDS else None


def _load(name: str) -> click.Command:
    command: click.Command = import_module(f"{__package__}.{name.replace('-', '_')}").command
    return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="queen-supervisor-installer", message="%(package)s %(version)s")
def queen() -> None:
    """Install, verify and operate queen-supervisor, the master of Queen's Laravel workers.

    \b
    On a new host, after composer install:
      queen supervisor-install
      sudo queen service systemd --install --user www-data

    \b
    At each deploy:
      queen supervisor-install    # after composer install
      queen supervisor restart    # once `current` is switched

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
