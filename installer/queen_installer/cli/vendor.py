from __future__ import annotations

import os

import click

from queen_app.given import Given
from queen_app.settings import APP_DIR
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import report, warn
from queen_installer.rights.root import writing_user
from queen_installer.system.users import User
from queen_installer.vendoring.vendor import DEFAULT_PYTHON, Launcher, interpreter, kept_interpreter

_REPLACED = {"composer": "Composer's launcher", "other": "another file", "ours": "an earlier one"}


@subcommand("vendor")
@options.setting_options(APP_DIR)
@click.option(
    "--python",
    metavar="PATH",
    help=f"The Python, 3.9 or newer, that runs it. Default: the one it has, else {DEFAULT_PYTHON}.",
)
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Write this file, and none in Composer's bin folder.",
)
@click.option(
    "--force", is_flag=True, help="Replace any file, even if the new one does not start here."
)
@options.json_option
def command(
    output: str | None, python: str | None, force: bool, as_json: bool, **given: str | None
) -> None:
    """Write the launcher alone, or give it another Python.

    An install writes it too.

    \b
    Example:
      queen vendor --python /usr/bin/python3.12
    """
    python = python and Given(python, "--python").parsed(interpreter)
    if output:
        options.refuse_with("--output", given, (APP_DIR,))
        user, paths = User.of(os.geteuid()), [os.path.abspath(output)]
    else:
        app = options.settings_from(given).app
        app.require()
        user, paths = writing_user(app), [app.launcher, app.service_launcher]
        python = python or kept_interpreter(app, user)
    launcher = Launcher(python or DEFAULT_PYTHON, user, force=force)
    written = [launcher.write(path) for path in paths]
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
    report(as_json, document, [f"{summary}.", first.path])
