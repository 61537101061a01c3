"""The text of the one-file launcher: our modules' source, unchanged. What you read is what runs."""

from __future__ import annotations

import pkgutil
from contextlib import suppress
from importlib import import_module

MARK = "# The launcher of queen-supervisor, written by `queen vendor`."
OLDEST_PYTHON = "3.9"

_PACKAGES = ("queen_launcher", "queen_app", "queen_host", "queen_manifests")
_LEFT_OUT = (
    "queen_launcher.__main__",
    "queen_app.ambiguity",
    "queen_manifests.codes",
    "queen_manifests.manifest",
)
# Any Python 3 can parse the file, because the modules are strings until they are imported.
_HEAD = """\
# It checks the installed engine, then becomes it. Do not edit: an install writes it again.
# From queen-supervisor-installer, under the MIT licence.
import gc
import sys


def refuse(reason):
    sys.stderr.write(
        "queen-supervisor: %s %s [unavailable.python]\\n"
        "hint: Install the whole of Python 3.9 or newer (on Debian, python3 and not only "
        "python3-minimal), or name another with `queen vendor --python PATH`.\\n"
        % (sys.executable, reason)
    )
    sys.exit(70)


if sys.version_info < (3, 9):
    refuse("is Python %d.%d, which is too old" % sys.version_info[:2])

gc.disable()  # This process lives for milliseconds.
SOURCES = {}


class Importer:
    def find_spec(self, name, path=None, target=None):
        if name in SOURCES:
            return type(sys.__spec__)(name, self, is_package="." not in name)

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(SOURCES[module.__name__], module.__dict__)

"""
_TAIL = """
# A launch that goes well does without it, but the words for a damaged file need it.
if not any(finder.find_spec("json", None) for finder in sys.meta_path):
    refuse("lacks the module json")
sys.meta_path.insert(0, Importer())
try:
    from queen_launcher.main import main
except ImportError as error:
    refuse("lacks the module %s" % error.name)
main()
"""


def build(python: str) -> bytes:
    modules = (f"\nSOURCES[\"{name}\"] = r'''\n{text}'''\n" for name, text in _sources().items())
    return f"#!{python} -IS\n{MARK}\n{_HEAD}{''.join(modules)}{_TAIL}".encode()


def _sources() -> dict[str, str]:
    """Not by importlib.resources, whose imports would be a twentieth of an unchanged install."""
    sources = {}
    for package in _PACKAGES:
        found = pkgutil.iter_modules(import_module(package).__path__)
        for stem in ("__init__", *sorted(module.name for module in found)):
            name = f"{package}.{stem}".removesuffix(".__init__")
            if name not in _LEFT_OUT:
                with suppress(FileNotFoundError):  # A stray .pyc is listed too.
                    data = pkgutil.get_data(package, f"{stem}.py") or b""
                    sources[name] = data.decode().replace("\r\n", "\n")
    return sources
