from __future__ import annotations

import os

import click

from queen_app.given import Given
from queen_app.settings import APP_DIR, INSTALL_PATH, TRUSTED_OWNER, Settings
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import Verbatim, report, warn
from queen_installer.gate.decide import Gate
from queen_installer.vendoring.decide import decide
from queen_installer.vendoring.single_file import Choices
from queen_installer.vendoring.vendor import DEFAULT_PYTHON, Launcher, interpreter, kept_choices
from queen_launcher.start import STORAGE_VARIABLE, TREE_VARIABLE

_REPLACED = {"composer": "Composer's launcher", "other": "another file", "ours": "an earlier one"}


@subcommand("vendor")
@options.setting_options(APP_DIR, INSTALL_PATH)
@click.option(
    "--python",
    metavar="PATH",
    help=f"The Python, 3.9 or newer, that runs it. Default: the one it has, else {DEFAULT_PYTHON}.",
)
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Write this file, for any app, and none in Composer's bin folder.",
)
@click.option(
    "--force", is_flag=True, help="Replace any file, even if the new one does not start here."
)
@options.json_option
def command(
    output: str | None, python: str | None, force: bool, as_json: bool, **given: str | None
) -> None:
    """Write only the launcher, or change its Python.

    An install writes it too.

    \b
    Example:
      queen vendor --python /usr/bin/python3.12
    """
    python = python and Given(python, "--python").parsed(interpreter)
    if output:
        options.refuse_with("--output", given, (APP_DIR, INSTALL_PATH))
        Gate(given, preload.code).for_release(output)
        paths, choices = [os.path.abspath(output)], Choices({})
    else:
        settings = options.through_the_gate(given, (INSTALL_PATH, TRUSTED_OWNER))
        paths, choices = [settings.app.launcher, settings.app.service_launcher], _choices(settings)
    if python:
        choices = choices._replace(python=python, is_named=True)
    launcher = Launcher(choices, force=force)
    written = [launcher.write(path) for path in paths]
    if launcher.notice:
        warn(launcher.notice)
    first, changed = written[0], any(each.changed for each in written)
    if untried := first.untried or written[-1].untried:
        warn(f"{untried}. The host that runs it must have that Python.")
    replaced = first.before if first.changed and first.before in _REPLACED else None
    summary = "Wrote the launcher" if changed else "The launcher is current"
    if replaced:
        summary += f" in place of {_REPLACED[replaced]}"
    document = {
        "changed": changed,
        "launcher": first.path,
        "python": launcher.python,
        "replaced": replaced,
    }
    report(as_json, document, [f"{summary}.", Verbatim(first.path)])


def _choices(settings: Settings) -> Choices:
    """This moves no engine, so with no install path the launcher keeps the tree that it has."""
    kept, record = kept_choices(settings.app), decide(settings, warn)
    if TREE_VARIABLE in kept.record and TREE_VARIABLE not in record:
        record[TREE_VARIABLE] = kept.record[TREE_VARIABLE]
        del record[STORAGE_VARIABLE]
    return kept._replace(record=record)
