"""`queen supervisor pause`, `continue` and `terminate`."""

from __future__ import annotations

import click

from queen_installer.cli.command import Command
from queen_installer.cli.output import report
from queen_installer.cli.supervisor import shared


def _control(name: str, purpose: str, wait_help: str, effect: str) -> click.Command:
    @click.command(name, cls=Command, help=purpose)
    @shared.wait_option(wait_help)
    @shared.instance_option
    @shared.common_options
    def command(wait: str | None, instance: str | None, as_json: bool, **given: str | None) -> None:
        with shared.master_of(given, steps=not as_json) as master:
            patience = master.default_wait(name) if wait == shared.AUTO else shared.patience(wait)
            sent = master.request(name, instance, patience)
        line = effect if patience else f"Asked the master to {name}."
        report(as_json, {**sent._asdict(), "applied": bool(patience)}, [line])

    return command


COMMANDS = (
    _control(
        "pause",
        "Stop the workers after their jobs, and keep the master.",
        "Wait until no worker is left. Default: until jobs finish.",
        "The master is paused, and its workers have stopped.",
    ),
    _control(
        "continue",
        "Start the workers again after a pause.",
        "Wait until the workers have started. Default: 120.",
        "The master is running again.",
    ),
    _control(
        "terminate",
        "Let the jobs finish, then end the master. Its service starts another.",
        "Wait until the master has exited. Default: until jobs finish.",
        "The master has exited.",
    ),
)
