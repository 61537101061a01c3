"""Find the services that run an app's master. This only reads files, so any user may ask."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from contextlib import suppress

from queen_app.app import App
from queen_host.files import open_regular
from queen_installer.service import read_supervisord, read_systemd
from queen_installer.service.site import is_same_app
from queen_installer.service.unit import LIMIT, Manager, Unit
from queen_manifests.errors import QueenError

# The first folder that has a name wins.
SYSTEMD_FOLDERS = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
SUPERVISORD_FILES = ("/etc/supervisor/supervisord.conf", "/etc/supervisord.conf")


def find_services(app: App) -> list[Unit]:
    """Any release of the app finds them."""
    return [unit for unit in all_services() if is_of(unit, app)]


def all_services() -> list[Unit]:
    """A file that cannot be read or parsed is passed over."""
    return [unit for unit in (*_systemd_units(), *supervisord_programs()) if unit.runs_a_master]


def is_of(unit: Unit, app: App) -> bool:
    with suppress(QueenError):  # Another app's files may be unreadable, or damaged.
        return unit.app is not None and is_same_app(App(unit.app, unit.environment), app)
    return False


def is_taken(manager: Manager, name: str) -> bool:
    if manager == "systemd":
        return systemd_file(name) is not None
    return any(unit.name == name for unit in supervisord_programs())


def without_drop_ins(unit: Unit) -> Unit:
    """Return what the service's own file says, which is all that a new definition replaces."""
    if unit.manager == "systemd":
        with suppress(ValueError):
            return read_systemd.parse(unit.name, unit.file, [read(unit.file)])
        return unit
    programs = read_supervisord.parse(unit.file, read(unit.file))
    return next((each for each in programs if each.name == unit.name), unit)


def systemd_file(name: str) -> str | None:
    names = [f"{name}.service", *([f"{name.partition('@')[0]}@.service"] if "@" in name else [])]
    paths = (os.path.join(folder, each) for each in names for folder in SYSTEMD_FOLDERS)
    return next(filter(os.path.lexists, paths), None)


def with_drop_ins(name: str, file: str, data: bytes) -> Unit:
    paths = _drop_ins(file, name)
    return read_systemd.parse(name, file, [data, *map(read, paths)], paths)


def _drop_ins(file: str, name: str) -> list[str]:
    """systemd applies them in the order of their names, wherever they are."""
    folders = [f"{file}.d"]
    if os.path.dirname(file) in SYSTEMD_FOLDERS:
        kinds = (f"{name}.service.d", f"{os.path.basename(file)}.d", "service.d")
        folders = [os.path.join(folder, kind) for kind in kinds for folder in SYSTEMD_FOLDERS]
    paths = [path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/*.conf")]
    by_name = {os.path.basename(path): path for path in reversed(paths)}
    return [by_name[each] for each in sorted(by_name) if os.path.isfile(by_name[each])]


def supervisord_config() -> tuple[str, list[str], dict[str, str]] | None:
    """Return supervisord's own file, the patterns that it includes and its own settings."""
    for file in SUPERVISORD_FILES:
        with suppress(OSError, ValueError):
            ini, here = read_supervisord.sections(read(file)), os.path.dirname(file)
            patterns = ini.get("include", "files", fallback="").replace("%(here)s", here).split()
            daemon = dict(ini["supervisord"]) if ini.has_section("supervisord") else {}
            return file, [os.path.join(here, pattern) for pattern in patterns], daemon
    return None


def supervisord_programs() -> list[Unit]:
    programs: list[Unit] = []
    groups: dict[str, str] = {}
    if config := supervisord_config():
        main, patterns, daemon = config
        for file in (main, *sorted({path for each in patterns for path in glob.glob(each)})):
            with suppress(OSError, ValueError):
                programs += read_supervisord.parse(file, data := read(file), daemon)
                groups |= read_supervisord.groups(data)
    return [program._replace(group=groups.get(program.name)) for program in programs]


def read(path: str) -> bytes:
    with open_regular(path) as file:
        return file.read(LIMIT + 1)


def _systemd_units() -> Iterator[Unit]:
    # An instance of a template has no file of its own, only a link where it is enabled.
    patterns = [f"{folder}/*.service" for folder in SYSTEMD_FOLDERS]
    patterns.append(f"{SYSTEMD_FOLDERS[0]}/*.wants/*@?*.service")
    found = {os.path.basename(path) for pattern in patterns for path in glob.glob(pattern)}
    for name in sorted(each.removesuffix(".service") for each in found):
        if not name.endswith("@") and (file := systemd_file(name)):
            with suppress(OSError, ValueError):
                if b"queen" in (data := read(file)).lower():
                    yield with_drop_ins(name, file, data)
