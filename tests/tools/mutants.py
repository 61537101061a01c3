"""The mutants: each forces one condition, or one operand of `and` or `or`, or drops one call."""

import ast
import collections
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).parents[2]
TARGETS = (
    "launcher/*/*.py",
    "installer/queen_app/*.py",
    "manifests/queen_manifests/*.py",
    *(
        f"installer/queen_installer/{name}.py"
        for name in (
            *("trust/*", "trust_root/*", "payload/*", "install/*", "audit/*", "supply/cache"),
            *("supply/obtain", "supply/validate", "inventory/listing", "gate/*", "preload"),
            *("locking/*", "bin_queen/place", "bin_queen/layout", "bin_queen/archive"),
            *("fetch/logins", "image/export", "system/child", "system/paths", "master/steady"),
            *("master/proof", "site/restart", "site/service/switch", "site/service/facts"),
            *("site/turn", "site/exposure"),
        )
    ),
)
# Calls that decide nothing. Every descriptor is close-on-exec, and the process is short-lived.
NO_CHECKS = (".close", "verbose.say", "job.tell", "reporter.step")


class Mutant(NamedTuple):
    file: str
    node: int  # its place in ast.walk
    forced: bool | None  # None drops a call
    name: str
    is_value: bool  # More than its truth is used, as of the last in `given or []`.


def all_mutants():
    paths = (path for glob in TARGETS for path in sorted(PROJECT.glob(glob)))
    return [mutant for path in paths for mutant in mutants_of(str(path.relative_to(PROJECT)))]


def mutants_of(file):
    nodes = list(ast.walk(ast.parse((PROJECT / file).read_text())))
    places, functions = {node: place for place, node in enumerate(nodes)}, {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            functions |= dict.fromkeys(ast.walk(node), node.name)
    conditions = {each for node in nodes for each in conditions_in(node)}
    seen = collections.Counter()
    for node in filter(functions.get, nodes):
        for changed, forced in changes(node):
            what = f"{ast.unparse(changed)[:70]} -> {'dropped' if forced is None else forced}"
            name = f"{Path(file).parent.name}/{Path(file).stem}.{functions[node]}: {what}"
            seen[name] += 1
            name += f" #{seen[name]}" if seen[name] > 1 else ""
            yield Mutant(file, places[changed], forced, name, changed not in conditions)


def conditions_in(node):
    """Yield the expressions in which a mutant makes a difference only by changing their truth."""
    found = []
    if isinstance(node, ast.If | ast.IfExp | ast.While):
        found = [node.test]
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        found = [node.operand]
    elif isinstance(node, ast.BoolOp):
        yield from node.values[:-1]
    for each in found:
        yield each
        while isinstance(each, ast.BoolOp):
            yield (each := each.values[-1])


def changes(node):
    if isinstance(node, ast.If | ast.IfExp):
        yield node.test, False
        if not (isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)):
            yield node.test, True
    elif isinstance(node, ast.BoolOp):
        operands = (value for value in node.values if not isinstance(value, ast.Constant))
        yield from ((operand, isinstance(node.op, ast.And)) for operand in operands)
    elif isinstance(node, ast.Return) and isinstance(node.value, ast.Compare):
        yield node.value, True
    elif isinstance(node, ast.Expr) and is_check(node.value):
        yield node.value, None


def is_check(node):
    return isinstance(node, ast.Call) and not ast.unparse(node.func).endswith(NO_CHECKS)


def rewritten(file, wrappers, prelude=""):
    """`wrappers` maps a node's place to expressions in which `_` stands for that node."""
    tree = ast.parse((PROJECT / file).read_text())
    by_node = {node: wrappers.get(place, []) for place, node in enumerate(ast.walk(tree))}

    class Rewriter(ast.NodeTransformer):
        def visit(self, node):
            templates, node = by_node[node], self.generic_visit(node)
            for template in templates:
                node = ast.parse(
                    template.replace("(_)", f"({ast.unparse(node)})"), mode="eval"
                ).body
            return node

    tree = Rewriter().visit(tree)
    at = 2 if "from __future__" in (PROJECT / file).read_text() else 1
    tree.body[at:at] = ast.parse(prelude).body
    return ast.unparse(tree) + "\n"
