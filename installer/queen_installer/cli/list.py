from __future__ import annotations

from queen_app.settings import PIN, STATE_DIR
from queen_app.version import resolve
from queen_host.folder import Folder
from queen_installer import config
from queen_installer.audit.inventory import inventory
from queen_installer.audit.verify import auditing_owners
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import describe, report, table


@subcommand("list")
@options.setting_options(*config.APP, PIN, STATE_DIR)
@options.json_option
def command(as_json: bool, **given: str | None) -> None:
    """Show the installed engines.

    \b
    Example:
      queen list --json
    """
    settings = options.settings_from(given, any_dotenv=True)
    wanted, path = resolve(settings), settings.install_path()
    try:
        top = Folder(path, auditing_owners(settings))
    except FileNotFoundError:
        found = []
    else:
        with top:
            found = inventory(settings, top, wanted)

    rows: list[tuple[object, ...]] = [
        ("VERSION", "TARGET", "TRUSTED BY", "INTACT", "WANTED", "RUNNING")
    ]
    for each in found:
        marks = ("yes" if mark else "no" for mark in (not each.problem, each.wanted, each.running))
        rows.append((each.version, each.target.name, each.trusted_by, *marks))
    lines = table(rows) if found else [f"No engine is installed in {path}."]
    lines += [describe(each.problem)["message"] for each in found if each.problem]
    installed = [
        {
            **each._asdict(),
            "target": each.target.triple,
            "platform": each.target.name,
            "intact": each.problem is None,
            "problem": each.problem and describe(each.problem),
        }
        for each in found
    ]
    document = {
        "install_path": path,
        "version": wanted.version,
        "version_from": wanted.origin,
        "installed": installed,
    }
    report(as_json, document, [*lines, f"This app wants {wanted.version}, from {wanted.origin}."])
