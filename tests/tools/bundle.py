"""Write the launcher's code, which installs copy. Run it after a change to launcher/ or manifests/.

It gathers from our modules the definitions that `run` needs, each with its text unchanged.
So the launcher is one plain script with no dead code, and the installer makes the very same checks.
All of its names share one namespace, and a test sees to it that no two are alike.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

PROJECT = Path(__file__).parents[2]
GENERATED = "queen_installer/vendoring/launcher.py.template"

_OURS = ("queen_launcher", "queen_host", "queen_manifests")
_ONLY_TYPES = "queen_manifests.codes"
_HEAD = """\
# It checks the installed engine, then becomes it. Do not edit: an install writes it again.
# From queen-supervisor-installer, under the MIT licence. To review it, begin at run(), at the end.
from __future__ import annotations

import sys

# What the install decided. A path may be relative to the app, and a variable outranks each.
RECORDED = {{}}

try:
    if sys.version_info < (3, 9):
        raise ImportError("it is Python %d.%d, which is too old" % sys.version_info[:2])
{imports}
except ImportError as error:
    sys.stderr.write(
        f"queen-supervisor: cannot run with {{sys.executable}}: {{error}} [unavailable.python]\\n"
        "hint: Install a complete Python 3.9 or newer (on Debian, python3 and not only "
        "python3-minimal), and name it with `queen vendor --python PATH`.\\n"
    )
    sys.exit(69)

{module_names} = sys.modules[__name__]  # All of the modules below are in this one file.
Code = str  # docs/errors.md lists them.
"""


class Bundle(NamedTuple):
    imports: list[str]  # of the standard library
    module_names: list[str]  # ours that are used as in `limits.LOCK`
    text: str


class _Piece(NamedTuple):
    kind: Literal["constant", "function", "class", "member"]  # A class is cut into its members.
    heading: str  # its module's
    text: str  # with the comments above it
    nodes: list[ast.AST]
    names: set[str]
    attribute: str | None = None  # without whose use a member is not needed

    def is_needed_by(self, used: set[str]) -> bool:
        return bool(self.names & used) and (not self.attribute or f".{self.attribute}" in used)


def launcher_code(*folders: Path) -> str:
    """Return the code of the packages in `folders`, or else of this project's."""
    code = bundle(folders or (PROJECT / "launcher", PROJECT / "manifests"))
    imports = "\n".join(f"    {line}" for line in code.imports)
    head = _HEAD.format(imports=imports, module_names=" = ".join(code.module_names))
    return f"{head}{code.text}\n\nrun(RECORDED)\n"


def bundle(folders: tuple[Path, ...]) -> Bundle:
    source = _Source(folders)
    source.read("queen_launcher.main")
    used, left_out = {"run"}, dict(enumerate(source.pieces))
    while needed := [at for at, piece in left_out.items() if piece.is_needed_by(used)]:
        for at in needed:
            used.update(_uses(left_out.pop(at), source.module_names))
    return Bundle(
        [
            f"{start} {', '.join(sorted(names & used))}"
            for start, names in sorted(source.imports.items())
            if names & used
        ],
        sorted(source.module_names & used),
        "".join(_laid_out([piece for at, piece in enumerate(source.pieces) if at not in left_out])),
    )


class _Source:
    """A module and all of ours that it imports, each after those that it needs."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        self._folders = folders
        self.pieces: list[_Piece] = []
        self.imports: dict[str, set[str]] = defaultdict(set)  # such as "from typing import"
        self.module_names: set[str] = set()
        self._seen = {_ONLY_TYPES}

    def read(self, module: str) -> None:
        if module in self._seen:
            return
        self._seen.add(module)
        package, _, stem = module.partition(".")
        (folder,) = (each / package for each in self._folders if (each / package).is_dir())
        text = (folder / f"{stem}.py").read_text("utf-8")
        tree, lines = ast.parse(text), text.split("\n")
        summary = str(ast.get_docstring(tree)).splitlines()[0]
        for before, node in pairwise(tree.body):  # The first is the docstring.
            if isinstance(node, ast.Import):
                self.imports["import"].update(each.name for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                self._import_from(str(node.module), [each.name for each in node.names])
            else:
                self.pieces += _pieces(f"## {stem}.py: {summary}", lines, before, node)

    def _import_from(self, module: str, names: list[str]) -> None:
        if module in _OURS:
            self.module_names.update(names)
            for name in names:
                self.read(f"{module}.{name}")
        elif module.startswith(_OURS):
            self.read(module)
        else:
            self.imports[f"from {module} import"].update(names)


def _pieces(heading: str, lines: list[str], before: ast.stmt, node: ast.stmt) -> Iterator[_Piece]:
    def text(after: ast.stmt, last: ast.stmt) -> str:
        return "\n".join(lines[after.end_lineno : last.end_lineno])

    if isinstance(node, ast.ClassDef):
        top: list[ast.AST] = [*node.decorator_list, *node.bases, node.body[0]]
        yield _Piece("class", heading, text(before, node.body[0]), top, {node.name})
        for above, member in pairwise(node.body):
            its_text = text(above, member)
            yield _Piece("member", heading, its_text, [member], {node.name}, _attribute(member))
    elif isinstance(node, ast.FunctionDef):
        yield _Piece("function", heading, text(before, node), [node], {node.name})
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        found = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        names = {name.id for name in found if isinstance(name.ctx, ast.Store)}
        yield _Piece("constant", heading, text(before, node), [node], names)
    else:
        raise ValueError(f"line {node.lineno} under {heading} is not a plain definition")


def _attribute(member: ast.stmt) -> str | None:
    """Python itself uses a field of a NamedTuple, and a method such as `__init__`."""
    if isinstance(member, ast.FunctionDef) and not member.name.startswith("__"):
        return member.name
    return ast.unparse(member.targets[0]) if isinstance(member, ast.Assign) else None


def _uses(piece: _Piece, module_names: set[str]) -> Iterator[str]:
    """Yield each name, and each attribute of anything but our modules as `.name`."""
    for node in (each for top in piece.nodes for each in ast.walk(top)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr if getattr(node.value, "id", "") in module_names else f".{node.attr}"


def _laid_out(pieces: list[_Piece]) -> Iterator[str]:
    for before, piece in zip([None, *pieces], pieces, strict=False):
        if before is None or before.heading != piece.heading:
            yield f"\n\n{piece.heading}\n"
        elif piece.kind != "member" and not before.kind == piece.kind == "constant":
            yield "\n\n"
        yield (piece.text if piece.kind == "member" else piece.text.lstrip("\n")) + "\n"


if __name__ == "__main__":
    (PROJECT / "installer" / GENERATED).write_text(launcher_code(), "utf-8")
