"""The reference says what the commands do, and no page points at nothing."""

import ast
import re
import runpy
from typing import get_args

import pytest

from queen_installer.master import errors as master_errors
from queen_manifests import errors
from queen_manifests.codes import Code
from support.needs import PROJECT

PAGES = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/**/*.md")])
SOURCE = [
    file
    for layer in ("manifests", "launcher", "installer", "release")
    for file in (PROJECT / layer).rglob("*.py")
    if file.name != "codes.py"
]
REFERENCE = runpy.run_path(str(PROJECT / "tests/tools/reference.py"))


def documented_exits():
    sections = re.findall(
        r"(?s)## Exit (\d+)(.*?)(?=\n## |\Z)", (PROJECT / "docs/errors.md").read_text()
    )
    return {
        code: int(exit_code)
        for exit_code, text in sections
        for first_cell in re.findall(r"(?m)^\| (`.*?) \|", text)
        for code in re.findall(r"`(.*?)`", first_cell)
    }


def test_the_reference_has_the_real_options_and_settings():
    page = REFERENCE["PAGE"].read_text()
    assert page == REFERENCE["updated"](page), "run tests/tools/reference.py"


def test_every_code_is_declared_used_and_documented():
    source = "".join(file.read_text() for file in SOURCE)
    assert set(documented_exits()) == set(get_args(Code))
    assert [code for code in get_args(Code) if f'"{code}"' not in source] == []


def test_each_code_is_raised_with_its_documented_exit():
    classes, exits = vars(errors) | vars(master_errors), documented_exits()
    calls = [
        n
        for file in SOURCE
        for n in ast.walk(ast.parse(file.read_text()))
        if isinstance(n, ast.Call)
    ]
    raised = [
        (call.args[0].value, classes[call.func.id].exit_code)
        for call in calls
        if hasattr(classes.get(getattr(call.func, "id", "")), "exit_code")
        and call.args
        and getattr(call.args[0], "value", None) in exits
    ]
    wrong = {(code, exit_code) for code, exit_code in raised if exits[code] != exit_code}
    assert len(raised) > 100 and not wrong


@pytest.mark.parametrize("command", ["supervisor-install", "lock", "verify"])
def test_the_json_keys(app, release, command):
    app.install(*release.signed).ok()
    keys = app.queen(command, *release.signed, "--json").ok().json
    (row,) = re.findall(rf"(?m)^\| `{command}` \| (.*)", REFERENCE["PAGE"].read_text())
    assert set(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", row))) == set(keys)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in anchors(path)), f"{target}#{anchor}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.name != "CHANGELOG.md"], ids=lambda page: page.name
)
def test_each_option_in_a_command_line_exists(page):
    offered = {
        path: {option for each in command.params for option in each.opts} | {"--help"}
        for path, command in REFERENCE["commands"](REFERENCE["queen"], "queen")
    }
    for line in re.findall(r"\bqueen [a-z][^`#\n&|;]*", page.read_text()):
        for path in filter(lambda path: f"{line} ".startswith(f"{path} "), offered):
            assert set(re.findall(r"(?<= )--[a-z][a-z0-9-]*", line)) <= offered[path], line


def test_help_cuts_no_name_at_a_hyphen(app):
    for words in ([], ["lock"], ["supervisor-install"], ["service", "kubernetes"]):
        text = app.queen(*words, "--help", env={"COLUMNS": 80}).ok().out
        assert text.isascii() and not re.search(r"\w-$", text, re.MULTILINE)
