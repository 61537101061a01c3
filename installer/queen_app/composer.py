"""Composer's files and folders: by a variable, else `composer.json`, else its global settings."""

from __future__ import annotations

import os
from collections.abc import Mapping

from queen_app.beliefs import Beliefs
from queen_host.files import AppFile
from queen_manifests import documents, limits
from queen_manifests.errors import SettingsError, quoted


class Composer:
    def __init__(self, app: str, environ: Mapping[str, str], beliefs: Beliefs) -> None:
        self._environ = environ
        self.json = os.path.join(app, environ.get("COMPOSER", "").strip() or "composer.json")
        self.lock = self.json.removesuffix(".json") + ".lock"
        files = (
            beliefs.read(path, limits.COMPOSER_JSON) for path in (self.json, *self._global_file())
        )
        self._configs = {file: _config(file) for file in files if file}
        # The file that has moved one of the two folders, if any has.
        self.mover: AppFile | None = None
        self.vendor_as_written = self._folder("vendor-dir", "vendor", "")
        self.vendor = beliefs.resolve(os.path.join(app, self.vendor_as_written))
        self.bin_as_written = self._folder("bin-dir", "{$vendor-dir}/bin", self.vendor_as_written)
        self.bin = beliefs.resolve(os.path.join(app, self.bin_as_written))

    def _global_file(self) -> list[str]:
        get = self._environ.get
        homes = [get("COMPOSER_HOME", "")]
        if not homes[0] and (home := get("HOME")):
            homes = [f"{home}/.composer"]
            if any(name.startswith("XDG_") for name in self._environ) or os.path.isdir("/etc/xdg"):
                homes.insert(0, f"{get('XDG_CONFIG_HOME') or home + '/.config'}/composer")
        files = [f"{home}/config.json" for home in homes if os.path.isdir(home)][:1]
        return [file for file in files if os.access(file, os.R_OK)]

    def _folder(self, key: str, default: str, vendor: str) -> str:
        variable = f"COMPOSER_{key.upper().replace('-', '_')}"
        places = [
            (variable, self._environ.get(variable) or None),
            *((file.path, config.get(key)) for file, config in self._configs.items()),
        ]
        where, value = next((place for place in places if place[1] is not None), ("", default))
        self.mover = self.mover or next((f for f in self._configs if f.path == where), None)
        if not isinstance(value, str) or not value or not value.isprintable():
            raise _unusable(where, f"its {key} is not the name of a folder")
        head, slash, rest = (value.replace("{$vendor-dir}", vendor) if vendor else value).partition(
            "/"
        )
        if head == "~" or head.startswith("$"):
            name = "HOME" if head == "~" else head[1:]
            if not (head := self._environ.get(name, "")):
                raise _unusable(
                    where, f"its {key} needs the variable {quoted(name)}, which is not set"
                )
        if "{$" in head + rest:
            raise _unusable(where, f"its {key} refers to another of Composer's settings")
        return head + slash + rest


def _config(file: AppFile) -> documents.Document:
    try:
        # As in Composer, the last of two equal keys counts.
        document = documents.load(file.data, limits.COMPOSER_JSON, unique=False)
        return documents.as_object(document.get("config") or {}, 'its "config"')
    except ValueError as error:
        raise _unusable(file.path, str(error)) from None


def _unusable(where: str, reason: str) -> SettingsError:
    message = f"cannot tell Composer's vendor and bin folders from {where}: {reason}"
    return SettingsError(
        "settings.composer_json", message, "Correct it, and write each folder as a plain path."
    )
