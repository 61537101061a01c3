"""The launcher as a reviewer finds it in an app: short, whole, and our own source."""

import ast
import builtins
import collections
import subprocess
import symtable
import sys

import pytest

from queen_installer.vendoring.single_file import Choices, build
from support.needs import PROJECT
from tools.bundle import GENERATED, launcher_code


@pytest.fixture(scope="module")
def text():
    return build(Choices({"A": "a", "B": "b", "C": "c"}, is_named=True)).decode()


def test_the_committed_code_is_what_our_modules_give_today():
    committed = (PROJECT / "installer" / GENERATED).read_text()
    assert committed == launcher_code(), "Run `.venv/bin/python tests/tools/bundle.py`."


def test_a_mutant_reaches_the_launcher_that_an_install_writes(app, release, work):
    script = """
import pathlib, sys, mutate
copy, file = mutate.new_copy(pathlib.Path(sys.argv[1])), "launcher/queen_launcher/become.py"
source = pathlib.Path(file).read_text()
mutate.put(copy, file, source.replace("def become(", "# A mutant.\\ndef become("))
"""
    command = [sys.executable, "-c", script, work / "copy"]
    subprocess.run(command, cwd=PROJECT, env={"PYTHONPATH": "tests/tools"}, check=True)
    app.install(*release.pinned, env={"PYTHONPATH": work / "copy"}).ok()
    assert "# A mutant.\ndef become(" in app.vendored.read_text()


@pytest.mark.parametrize("mode", ["775", "777", "g+w"])
def test_a_deploy_scripts_chmod_of_the_whole_app_is_named_as_a_cause(installed, mode):
    installed.run("chmod", "-R", mode, ".").ok()
    refused = installed.run(installed.vendored, "--version")
    assert all(words in refused.err for words in ("deploy script", "chmod -R 775"))
    refused.follow_hint(installed)
    installed.run(installed.vendored, "--version").ok()


def test_it_is_under_a_thousand_lines(text):
    assert len(text.splitlines()) < 1000


def test_it_imports_only_public_modules_of_the_standard_library(text):
    nodes = list(ast.walk(ast.parse(text, feature_version=(3, 8))))  # 3.8 must get to refuse.
    modules = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    modules |= {node.module.split(".")[0] for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules <= sys.stdlib_module_names
    assert [name for name in modules if name.startswith("_")] == ["__future__"]
    assert not modules & {"socket", "subprocess", "urllib", "ssl"}


def test_no_two_modules_give_one_name_to_different_things(text):
    names = collections.Counter()
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names[node.name] += 1
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names.update(map(ast.unparse, getattr(node, "targets", None) or [node.target]))
        elif isinstance(node, ast.Try):
            names.update(each.name for line in node.body for each in getattr(line, "names", []))
    assert [name for name, count in names.items() if count > 1] == []
    assert not set(names) & set(dir(builtins))


def test_every_name_that_it_uses_is_in_it_even_where_no_test_goes(text):
    top = symtable.symtable(text, "launcher", "exec")
    defined = {each.get_name() for each in top.get_symbols() if each.is_local()}
    used, tables = set(), [top]
    for table in tables:
        tables += table.get_children()
        used |= {each.get_name() for each in table.get_symbols() if each.is_global()}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("documents", "limits"):
            used.add(node.attr)
    # From Python 3.14, the compiler makes that name itself.
    assert used - defined - {*dir(builtins), "__conditional_annotations__"} == set()


def test_each_function_is_our_source_unchanged(text):
    files = [*PROJECT.glob("launcher/*/*.py"), *PROJECT.glob("manifests/*/*.py")]
    source, lines = "".join(file.read_text() for file in files), text.split("\n")
    functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    assert {"become", "_check_binary", "admit"} <= {node.name for node in functions}
    for node in functions:
        assert "\n".join(lines[node.lineno - 1 : node.end_lineno]) in source
