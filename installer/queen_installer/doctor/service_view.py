"""What a unit starts, and with which settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from queen_app.app import STORAGE_VARIABLE
from queen_installer.doctor import environment_files
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.unit_files import UNKNOWN, Unit
from queen_installer.service.systemd import MANAGED_FOLDERS
from queen_manifests.receipt import BINARY_NAME

_OURS = re.compile(rf"QUEEN_SUPERVISOR_\w+|{STORAGE_VARIABLE}")


class View(NamedTuple):
    environ: Mapping[str, str]
    app: str = ""
    launcher: str | None = None
    php: str | None = None


def view_of(findings: Findings, unit: Unit | None) -> View:
    if unit is None:
        return View(os.environ)
    pairs = (word.partition("=") for word in unit.words)  # from `env` or `export`
    in_command = {k: v for k, equals, v in pairs if equals and _OURS.fullmatch(k)}
    environment = unit.environment | in_command
    for name in [name for name, value in environment.items() if UNKNOWN in value]:
        del environment[name]
        if _OURS.fullmatch(name):
            findings.skipped("unit", f"{name}, which only the service manager can expand")

    directory = unit.directory or "/"
    artisan = _after(unit, "--artisan")
    app = os.path.dirname(os.path.join(directory, artisan)) if artisan else unit.directory
    if not app or not os.path.isdir(app):
        findings.skipped("unit", "the files that it names: its app is not on this host")
        return View({**os.environ, **environment})
    if UNKNOWN not in directory and not os.path.isdir(directory):
        message = f"{unit.name}: its working directory {directory} does not exist"
        findings.problem("unit", "unit.directory", message, f"Name {app} there.")

    # A file beats `Environment=`, but not the command.
    from_files = environment_files.read_all(findings, unit.environment_files)
    environment |= {k: v for k, v in from_files.items() if k not in in_command}
    # The service does not get the settings of the shell that this runs in.
    inherited = {k: v for k, v in os.environ.items() if not _OURS.fullmatch(k)}
    named = (word for word in unit.words if word.endswith(f"/{BINARY_NAME}") and "=" not in word)
    launcher = next((os.path.join(directory, word) for word in named if UNKNOWN not in word), None)
    return View(inherited | environment, app, launcher, _after(unit, "--php"))


def prepares(findings: Findings, unit: Unit | None, state_dir: str) -> bool:
    """Does the service manager make the state directory?"""
    keys = unit.keys if unit else {}
    for prefix, key in MANAGED_FOLDERS.items():
        if state_dir in (prefix + name for name in keys.get(key, "").split()):
            if keys.get(f"{key}Mode", "0755").lstrip("0") != "700":
                message = f"{key} makes {state_dir} with a mode that the engine refuses"
                findings.problem("unit", "unit.state_mode", message, f"Set {key}Mode=0700.")
            return True
    return "+/usr/bin/install" in keys.get("ExecStartPre", "")


def _after(unit: Unit, option: str) -> str | None:
    value = dict(zip(unit.words, unit.words[1:], strict=False)).get(option)
    return None if value is None or UNKNOWN in value else value
