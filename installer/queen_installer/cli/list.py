from __future__ import annotations

from queen_app.settings import STATE_DIR
from queen_app.version import resolve
from queen_host.folder import Folder
from queen_installer.audit.chain import auditing_owners
from queen_installer.audit.inventory import (
    Installed,
    Verdict,
    inventory,
    judge,
    passing_over_an_old_tree,
    place_of,
)
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import describe, report, table, warn
from queen_installer.disk.files import exists
from queen_installer.supply import config

_MARKS = {True: "yes", False: "no", None: "unknown"}


@subcommand("list")
@options.setting_options(*config.APP, *config.TRUST, STATE_DIR)
@options.json_option
def command(as_json: bool, **given: str | None) -> None:
    """Show the installed engines, and prove each one.

    \b
    Example:
      queen list --json
    """
    settings = options.settings_from(given, any_dotenv=True)
    wanted, trees = resolve(settings), settings.trees()
    found: list[tuple[Installed, Verdict]] = []
    for path in filter(exists, trees):
        with (
            passing_over_an_old_tree(trees, path, warn),
            Folder(path, auditing_owners(settings)) as top,
        ):
            found += [
                (each, judge(settings, top, each, wanted)) for each in inventory(settings, top)
            ]

    rows: list[tuple[object, ...]] = [("VERSION", "TARGET", "PROVED", "WANTED", "RUNNING", "IN")]
    remarks = []
    for each, verdict in found:
        proved = (
            f"by {verdict.trusted_by}"
            if verdict.trusted_by
            else "FAILED"
            if verdict.problem
            else "not proved"
        )
        marks = (_MARKS[mark] for mark in (each.version == wanted.version, each.running))
        rows.append((each.version, each.target.name, proved, *marks, place_of(settings, each)))
        if verdict.problem:
            remarks.append(f"{each.version} failed: {describe(verdict.problem)['message']}.")
        elif verdict.not_proved:
            remarks.append(f"{each.version} is not proved: {verdict.not_proved}.")
    installed = [
        {
            **each._asdict(),
            "target": each.target.triple,
            "platform": each.target.name,
            "wanted": each.version == wanted.version,
            "intact": None if verdict.not_proved else verdict.problem is None,
            "proved": verdict.trusted_by is not None,
            **verdict._asdict(),
            "problem": verdict.problem and describe(verdict.problem),
        }
        for each, verdict in found
    ]
    document = {
        "install_path": trees[0],
        "version": wanted.version,
        "version_from": wanted.origin,
        "installed": installed,
    }
    lines = table(rows) if found else [f"No engine is installed in {trees[0]}."]
    report(
        as_json,
        document,
        [*lines, *remarks, f"This app wants {wanted.version}, from {wanted.origin}."],
    )
