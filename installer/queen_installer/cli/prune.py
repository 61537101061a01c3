from __future__ import annotations

import click

from queen_app.settings import STATE_DIR
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import report, table, warn
from queen_installer.gate.decide import Gate
from queen_installer.inventory.listing import place_of
from queen_installer.inventory.prune import prune
from queen_installer.supply import config
from queen_installer.supply.validate import validated


@subcommand("prune")
@options.setting_options(*config.APP, STATE_DIR, config.TIMEOUT)
@click.option(
    "--keep-app",
    "keep_apps",
    metavar="DIR",
    multiple=True,
    type=click.Path(exists=True, file_okay=False),
    help="Also keep the engine of another app with this install path. Repeatable.",
)
@click.option("--yes", is_flag=True, help="Remove them. Without it, only show them.")
@options.json_option
def command(keep_apps: tuple[str, ...], yes: bool, as_json: bool, **given: str | None) -> None:
    """Remove engines that no release needs and that are not running.

    \b
    Example:
      queen prune --yes
    """
    settings = validated(Gate(given, preload.code).for_existing_tree(), config.APP)
    fates = prune(settings, keep_apps, warn, remove=yes)
    places = [f"in {place_of(settings, fate.installed)}" for fate in fates]
    rows, kept, unneeded = [], [], []
    for (installed, reason), place in zip(fates, places, strict=True):
        name = installed.target.name
        entry = {"version": installed.version, "platform": name, "path": installed.path}
        if reason:
            kept.append(entry | {"reason": reason})
        else:
            unneeded.append(entry)
        action = "keep" if reason else "removed" if yes else "would remove"
        rows.append((action, installed.version, name, place, reason or ""))
    lines = table(rows)
    if not unneeded:
        lines.append("There is nothing to remove.")
    elif not yes:
        lines.append("Nothing was removed. Add --yes to do it.")
    document = {
        "changed": yes and bool(unneeded),
        "removed": unneeded if yes else [],
        "would_remove": [] if yes else unneeded,
        "kept": kept,
    }
    report(as_json, document, lines)
