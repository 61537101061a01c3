"""`queen supervisor`: a subcommand for each action, on a command line that takes Queen's."""

from __future__ import annotations

import click

from queen_installer.cli.command import Group
from queen_installer.cli.supervisor import controls, restart, status


class _Actions(Group):
    """As in `php artisan queen:supervisor`, the action may follow its options, or be left out."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = self._find_action(args)
        if at is not None:
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif not (ctx.resilient_parsing or set(args) & set(ctx.help_option_names)):
            args = ["status", *args]
        return super().parse_args(ctx, args)

    def _find_action(self, words: list[str]) -> int | None:
        options = [option for action in self.commands.values() for option in action.params]
        flags = [each for each in options if isinstance(each, click.Option) and each.is_flag]
        valued = {name for each in options if each not in flags for name in each.opts}
        for at, (before, word) in enumerate(zip(["", *words], words, strict=False)):
            if not word.startswith("-") and before not in valued:
                return at
        return None


@click.group(
    "supervisor", cls=_Actions, commands=[status.command, restart.command, *controls.COMMANDS]
)
def command() -> None:
    """Check, pause or restart the running master. With no command, show its status.

    \b
    Example:
      queen supervisor restart
      queen supervisor status --check
    """
