"""Only the gate asks about root or changes its user, and one function starts the app's programs."""

import ast
import re

import pytest

from support.needs import PROJECT

# Root's small parent, and the two places where another command keeps root for a while.
PARENT = (
    *("site/setup", "site/probe", "site/access", "site/state_dir", "site/service/"),
    "install/in_app",
)
# None of these starts a program of the app's.
STARTERS = {
    "system/child",
    "site/managers/tool",  # systemctl, journalctl and supervisorctl
    "site/preflight",  # the shell that removes a temporary folder
    "bin_queen/entry",  # a newer Python, for this program itself
}
_CHANGES_USER = r"set(e|re|res|fs)?[ug]id|setgroups|initgroups|acting_as|is_root|pickle|marshal"
_STARTS = (
    r"subprocess\.(Popen|run|call|check_\w+|get\w*output)|os\.(exec|spawn|posix_spawn|system|popen)"
)
_OWN_UID = r"(os\.)?(get(e|res)?uid|started_as)\(\)"


def modules():
    for path in sorted((PROJECT / "installer").rglob("*.py")):
        name = str(path.relative_to(PROJECT / "installer").with_suffix(""))
        yield name.removeprefix("queen_installer/"), ast.parse(path.read_text())


def names_in(tree):
    for node in ast.walk(tree):
        for key in ("id", "attr", "name", "module"):
            yield getattr(node, key, None) or ""


def truths_in(node):
    """Return the expressions that `node` tests for their truth, or compares with root's uid."""
    if isinstance(node, ast.Compare):
        sides = [node.left, *node.comparators]
        parts = {ast.unparse(part) for side in sides for part in getattr(side, "elts", [side])}
        return sides if parts & {"0", "ROOT", "SUPERUSER"} else []
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    return node.values if isinstance(node, ast.BoolOp) else [getattr(node, "test", ast.Pass())]


def about_root(tree):
    """Return how it asks whether this process is root, or changes its user. Who owns a file, or
    runs some other process, is anyone's to ask."""
    found = [name for name in names_in(tree) if re.fullmatch(_CHANGES_USER, name)]
    nodes = [*ast.walk(tree)]
    assigned = (node for node in nodes if isinstance(node, ast.Assign | ast.NamedExpr))
    own = [
        re.escape(ast.unparse(getattr(node, "targets", None) or node.target))
        for node in assigned
        if re.fullmatch(_OWN_UID, ast.unparse(node.value))
    ]
    tested = (ast.unparse(each) for node in nodes for each in truths_in(node))
    found += [each for each in tested if re.fullmatch("|".join([_OWN_UID, *own]), each)]
    return found + [
        node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg == "extra_groups"
    ]


def starts(tree):
    calls = (ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    unqualified = (f"{node.module}.{each.name}" for node in imports for each in node.names)
    return [name for name in (*calls, *unqualified) if re.match(_STARTS, name)]


@pytest.mark.parametrize(
    "code",
    [
        "from queen_installer.gate.drop import is_root as a",
        "drop.is_root()",
        "os.geteuid() == 0",
        "0 != os.getuid()",
        "os.geteuid() in (0, 1)",
        "a if os.geteuid() else b",
        "not started_as()",
        "me = os.geteuid()\nif me == 0: pass",
        "os.seteuid(1)",
        "os.setresgid(1, 1, 1)",
        "with acting_as(user): pass",
        "start(user=1, extra_groups=[])",
        "import pickle",
        "from pickle import loads",
    ],
)
def test_each_way_to_ask_is_noticed(code):
    assert about_root(ast.parse(code))


def test_only_the_gate_asks_about_root_or_changes_its_user():
    found = {name: ways for name, tree in modules() if (ways := about_root(tree))}
    assert {name.partition("/")[0] for name in found} == {"gate"}, found
    assert not {"pickle", "marshal", "acting_as", "seteuid"} & set().union(*found.values())


def test_only_the_parent_asks_whether_it_is_privileged():
    askers = {name for name, tree in modules() if "is_privileged" in names_in(tree)}
    assert {name for name in askers if not name.startswith(PARENT)} == {"gate/decide"}


def test_one_function_starts_every_program_of_the_apps():
    found = {name: calls for name, tree in modules() if (calls := starts(tree))}
    assert {name: len(calls) for name, calls in found.items()} == dict.fromkeys(STARTERS, 1)


def test_this_programs_own_files_are_read_only_where_preload_reaches():
    """After the gate, a program that lies under /root can no longer read them."""
    readers = {"resources", "pkgutil", "__file__"}

    def is_reader(node):
        named = [each.name for each in getattr(node, "names", ()) if isinstance(each, ast.alias)]
        return readers.intersection(named) or getattr(node, "id", None) == "__file__"

    found = {name for name, tree in modules() if any(map(is_reader, ast.walk(tree)))}
    preloaded = {"system/templates", "bin_queen/archive", "trust_root/store"}
    assert found == {"preload", "bin_queen/entry", *preloaded}
