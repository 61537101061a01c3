"""Run every check, as the service would see the host."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from queen_installer.disk.users import User
from queen_installer.doctor import installation, programs, stopping, unit_files
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.unit_files import Unit
from queen_installer.fetch.reader import read_named_file
from queen_installer.fleet import vendor
from queen_installer.master.state import state_path
from queen_installer.master.timing import Timing, from_status
from queen_launcher.settings import Setting, Settings
from queen_manifests import documents, limits
from queen_manifests.errors import QueenError


class Request(NamedTuple):
    options: Mapping[str, str | None]
    user: str | None
    php: str
    unit: str | None
    config: str | None
    shutdown_grace: int | None


def examine(request: Request) -> Findings:
    findings = Findings()
    units: list[Unit] = []
    config = None
    if request.unit:
        with findings.checking("unit"):
            units = _read_units(request.unit)
    if request.config:
        with findings.checking("timing"):
            config = _read_config(request.config)

    # What the unit sets is what the launcher will see, so it comes before our own environment.
    unit = units[0] if units else None
    environ = {**os.environ, **(unit.environment if unit else {})}
    default_app = (
        unit.directory if unit and unit.directory and os.path.isdir(unit.directory) else ""
    )
    settings = Settings(request.options, environ, default_app=default_app, any_dotenv=True)
    state_dir = None
    with findings.checking("state"):
        configured = config.get("state_directory") if config else None
        if isinstance(configured, str) and not request.options.get("state_dir"):
            state_dir = os.path.normpath(os.path.join(settings.app, configured))
        else:
            state_dir = state_path(settings)
    user = _service_user(findings, request.user, unit, state_dir)

    launcher = vendor.default_path(settings.app)
    with installation.as_service_user(user, findings):
        theirs = Settings(
            request.options, environ, default_app=default_app, any_dotenv=user.uid != 0
        )
        installation.check_version(findings, theirs)
        installation.check_engine(findings, theirs, user)
        if state_dir:
            installation.check_state(findings, state_dir, user, is_prepared=_prepares(unit))
        if os.geteuid() == user.uid and os.path.lexists(launcher):
            installation.check_runnable(findings, "launcher", launcher, user)
    if unit is None or "vendor/bin" in unit.command:
        programs.check_launcher(findings, launcher, user)
    programs.check_php(findings, request.php, settings.app, user)

    timing = Timing.of(config, str(request.config)) if config else _last_timing(findings, state_dir)
    stopping.check_timing(findings, timing, request.shutdown_grace)
    for each in units:
        stopping.check_unit(findings, each, timing, request.shutdown_grace)
    return findings


def _service_user(
    findings: Findings, given: str | None, unit: Unit | None, state_dir: str | None
) -> User:
    if given:
        return Setting(given, "--user").parsed(User.parse)
    if unit and unit.user:
        with findings.checking("unit"):
            return Setting(unit.user, f"the user of {unit.name}").parsed(User.parse)
    if state_dir and os.geteuid() == 0:
        with suppress(OSError):
            return User.of(os.lstat(state_dir).st_uid)
    return User.of(os.geteuid())


def _prepares(unit: Unit | None) -> bool:
    keys = unit.keys if unit else {}
    as_root = "+/usr/bin/install" in keys.get("ExecStartPre", "")
    return as_root or "StateDirectory" in keys or "RuntimeDirectory" in keys


def _last_timing(findings: Findings, state_dir: str | None) -> Timing:
    try:
        return from_status(state_dir) if state_dir else Timing()
    except QueenError as error:
        if error.code == "state.malformed":
            findings.problem("state", error.code, error.message, error.hint)
        else:
            findings.skipped("timing", f"the last status document: {error.message}")
        return Timing()


def _read_units(path: str) -> list[Unit]:
    names = [path, *map(str, sorted(Path(f"{path}.d").glob("*.conf")))]
    files = [read_named_file(Setting(name, "--unit"), unit_files.LIMIT) for name in names]
    try:
        return unit_files.parse(files)
    except ValueError as error:
        message = f"cannot use {path}: {error}"
        fix = "Name a UTF-8 systemd unit or supervisord file. `queen service` prints one."
        raise QueenError("unit.malformed", message, fix) from None


def _read_config(path: str) -> documents.Document:
    try:
        config = documents.load(read_named_file(Setting(path, "--config"), limits.MIB), limits.MIB)
        documents.field(config, "shutdown_grace", int)
        return config
    except ValueError as error:
        message = f"cannot use {path}: {error}"
        fix = "Save it again with `php artisan queen:supervisor-config > FILE`."
        raise QueenError("timing.config", message, fix) from None
