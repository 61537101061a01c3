"""The text of the vendored launcher: our modules' source, and their bytecode for one Python."""

from __future__ import annotations

import json
import subprocess
from importlib import resources

MARK = "# The launcher of queen-supervisor, written by `queen vendor`."

_LEFT_OUT = ("queen_launcher/__main__.py", "queen_manifests/manifest.py")
# Any Python 3 can parse the file, because the modules are strings until they are imported.
_HEAD = """\
# It checks the installed engine, then becomes it. Do not edit: run `queen vendor` again.
# From queen-supervisor-installer, under the MIT licence.
import gc
import marshal
import sys

if sys.version_info < (3, 10):
    sys.stderr.write(
        "queen-supervisor: Python 3.10 or newer is needed, but %s is %d.%d\\n"
        "hint: Install a newer one, and run `queen vendor --python PATH`.\\n"
        % ((sys.executable,) + sys.version_info[:2])
    )
    sys.exit(70)

gc.disable()  # This process lives for milliseconds.
SOURCES = {}
BYTECODE = {}


class Importer:
    def find_spec(self, name, path=None, target=None):
        if name in SOURCES:
            return type(sys.__spec__)(name, self, is_package="." not in name)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        compiled = BYTECODE.get((sys.implementation.cache_tag, module.__name__))
        code = marshal.loads(bytes.fromhex(compiled)) if compiled else SOURCES[module.__name__]
        exec(code, module.__dict__)

"""
_BYTECODE = "\n# The same modules, compiled to save time. Another Python uses the source above.\n"
_TAIL = """
sys.meta_path.insert(0, Importer())
__import__("queen_launcher.main").main.main()
"""
# Bytecode can still change before a final release, under the same tag.
_COMPILE = """\
import json, marshal, sys
assert sys.version_info >= (3, 10) and sys.version_info.releaselevel == "final"
for name, source in json.load(sys.stdin).items():
    code = marshal.dumps(compile(source, name, "exec", optimize=2))
    print("BYTECODE[%r, %r] = %r" % (sys.implementation.cache_tag, name, code.hex()))
"""


def build(python: str, *, with_bytecode: bool) -> bytes:
    bytecode = _bytecode(python) if with_bytecode else b""
    return _source_part(python) + bytecode + _TAIL.encode()


def is_current(content: bytes, python: str) -> bool:
    """Bytecode is left out of it, so that an update of Python does not make a file stale."""
    return content.startswith(_source_part(python)) and content.endswith(_TAIL.encode())


def _source_part(python: str) -> bytes:
    modules = (f"\nSOURCES[\"{name}\"] = r'''\n{text}'''\n" for name, text in _sources().items())
    return f"#!{python} -IS\n{MARK}\n{_HEAD}{''.join(modules)}".encode()


def _sources() -> dict[str, str]:
    return {
        f"{package}.{file.name[:-3]}".removesuffix(".__init__"): file.read_text("utf-8")
        for package in ("queen_launcher", "queen_app", "queen_host", "queen_manifests")
        for file in sorted(resources.files(package).iterdir(), key=lambda file: file.name)
        if file.name.endswith(".py") and f"{package}/{file.name}" not in _LEFT_OUT
    }


def _bytecode(python: str) -> bytes:
    """Only the Python that will run it can compile for it. If that is not here, do without."""
    try:
        command, sources = [python, "-IS", "-c", _COMPILE], json.dumps(_sources()).encode()
        done = subprocess.run(command, input=sources, capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return b""
    return _BYTECODE.encode() + done.stdout if done.stdout.startswith(b"BYTECODE[") else b""
