"""Import from a copy of bin/queen in memory.

Python opens a zip again for each module, and we import as we go. A `git pull` during a restart
would otherwise stop it halfway, or mix the code of two versions.
"""

from __future__ import annotations

import io
import os
import sys
import zipfile
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import ModuleType, SimpleNamespace
from typing import Any


class _Copy:
    def __init__(self, archive: str) -> None:
        self.archive = archive
        with open(archive, "rb") as file:
            self.zip = zipfile.ZipFile(io.BytesIO(file.read()))
        # All at once, so that damage stops a command before it has done anything.
        self.files = {f"{archive}/{name}": self.zip.read(name) for name in self.zip.namelist()}

    def finder_for(self, folder: str) -> _Finder:
        if not f"{folder}/".startswith(f"{self.archive}/"):
            raise ImportError(f"{folder} is not in {self.archive}")
        return _Finder(self, folder)


class _Finder:
    def __init__(self, copy: _Copy, folder: str) -> None:
        self._copy = copy
        self._folder = folder

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = f"{self._folder}/{name.rpartition('.')[2]}"
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if path in self._copy.files:
                return spec_from_file_location(name, path, loader=_Loader(self._copy, name, path))
        return None


class _Loader(SourceFileLoader):
    def __init__(self, copy: _Copy, name: str, path: str) -> None:
        super().__init__(name, path)
        self._copy = copy
        self.archive = copy.archive  # As on Python's own loader for a zip.

    def get_data(self, path: str) -> bytes:
        if path not in self._copy.files:
            raise FileNotFoundError(path)
        return self._copy.files[path]

    def path_stats(self, path: str) -> dict[str, Any]:
        raise OSError("no bytecode is read or written")

    def get_resource_reader(self, name: str | None = None) -> Any:
        folder = os.path.relpath(os.path.dirname(self.path), self.archive)
        return SimpleNamespace(files=lambda: zipfile.Path(self._copy.zip, f"{folder}/"))


def import_from_memory(archive: str) -> None:
    sys.path_hooks.insert(0, _Copy(archive).finder_for)
    sys.path_importer_cache.clear()
    # These came from the file on disk on the way here, and would go on reading it.
    for name in [name for name in sys.modules if name.startswith("queen_")]:
        del sys.modules[name]
