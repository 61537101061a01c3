"""The tables of docs/reference.md, from the commands themselves. A test holds the page to them.

After changing an option or a setting, run this file to write them into the page.
"""

import re
from pathlib import Path

import click

from queen_app import settings
from queen_app.given import Setting
from queen_installer.cli.main import queen
from queen_installer.supply import config
from queen_release.cli import queen_release

PAGE = Path(__file__).parents[2] / "docs/reference.md"
SETTINGS = {
    each.option: each
    for module in (settings, config)
    for each in vars(module).values()
    if isinstance(each, Setting)
}
_EVERYWHERE = ("--verbose", "--help")
_GROUPS = {
    "the source settings": config.SOURCE,
    "the trust settings": config.TRUST,
    "the network settings": (config.TUF_URL, *config.NETWORK),
}


def commands(group, path):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def cell(text):
    return text.replace("|", "\\|")


def settings_table():
    offered = {option for _, each in commands(queen, "") for p in each.params for option in p.opts}
    group_of = {each: name.split()[1] for name, group in _GROUPS.items() for each in group}
    rows = ["| Option | `QUEEN_SUPERVISOR_…` | Kind | Meaning |", "|---|---|---|---|"]
    for option, each in SETTINGS.items():
        shown = f"`{option} {cell(each.metavar)}`" if option in offered else ""
        variable = each.variable.removeprefix("QUEEN_SUPERVISOR_")
        rows.append(f"| {shown} | `{variable}` | {group_of.get(each, '')} | {each.meaning} |")
    return "\n".join(rows)


def command_section(path, command):
    arguments = [p.human_readable_name for p in command.params if isinstance(p, click.Argument)]
    options = [
        p for p in command.params if isinstance(p, click.Option) and p.opts[0] not in _EVERYWHERE
    ]
    shared = [
        p.opts[0] for p in options if p.help == getattr(SETTINGS.get(p.opts[0]), "meaning", "")
    ]
    own = [p for p in options if p.opts[0] not in shared]
    takes = [f"`{name}`" for name in shared]
    for name, group in _GROUPS.items():
        if {f"`{each.option}`" for each in group} <= set(takes):
            takes = [each for each in takes if each.strip("`") not in (s.option for s in group)] + [
                name
            ]
    lines = [f"### `{' '.join([path, *arguments])}`", "", command.get_short_help_str(200)]
    lines += [f"It takes {', '.join(takes)}."] if takes else []
    if own:
        lines += ["", "| Option | Meaning |", "|---|---|"]
        context = click.Context(command)
        for name, text in filter(None, (p.get_help_record(context) for p in own)):
            lines.append(f"| `{cell(name)}` | {cell(' '.join(text.split()))} |")
    return "\n".join(lines)


def updated(page):
    everything = [*commands(queen, "queen"), *commands(queen_release, "queen-release")]
    parts = {
        "settings": settings_table(),
        "commands": "\n\n".join(command_section(*each) for each in everything),
    }
    pattern = r"(?s)(<!-- (settings|commands) -->\n).*?(<!-- end -->)"
    page, count = re.subn(pattern, lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}", page)
    assert count == len(parts)
    return page


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
