from __future__ import annotations

import os

import click

from queen_app.given import Given
from queen_app.settings import (
    APP_DIR,
)
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import report, warn
from queen_installer.vendoring.single_file import build
from queen_installer.vendoring.vendor import DEFAULT_PYTHON, interpreter, vendor

_REPLACED = {"composer": "Composer's launcher", "other": "another file", "ours": "an earlier one"}


@subcommand("vendor")
@options.setting_options(APP_DIR)
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Default: vendor/bin/queen-supervisor in the app.",
)
@click.option(
    "--python",
    metavar="PATH",
    default=DEFAULT_PYTHON,
    show_default=True,
    help="The Python, 3.10 or newer, on the host that runs it.",
)
@click.option("--no-bytecode", is_flag=True, help="Source only: the same bytes on any host.")
@click.option("--force", is_flag=True, help="Replace a file that is not a launcher.")
@options.json_option
def command(
    output: str | None,
    python: str,
    no_bytecode: bool,
    force: bool,
    as_json: bool,
    **given: str | None,
) -> None:
    """Write the launcher as one file that needs only a system Python.

    Run this after each `composer install`, which can put Composer's launcher back.

    \b
    Example:
      composer install --no-dev && queen vendor
    """
    python = Given(python, "--python").parsed(interpreter)
    content = build(python, with_bytecode=not no_bytecode)
    path, changed, before = vendor(options.settings_from(given), output, content, force)
    if not os.path.isfile(python):
        warn(f"this host has no {python}. The one that runs the launcher must, or pass --python.")
    replaced = before if changed and before in _REPLACED else None
    summary = "Wrote the launcher" if changed else "The launcher is current"
    if replaced:
        summary += f" in place of {_REPLACED[replaced]}"
    document = {"changed": changed, "launcher": path, "python": python, "replaced": replaced}
    report(as_json, document, [f"{summary}.", path])
