"""Run every check, as the service would see the host."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from queen_app.given import Given
from queen_app.settings import (
    Settings,
)
from queen_installer.doctor import installation, programs, stopping, unit_files
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.service_view import prepares, view_of
from queen_installer.doctor.unit_files import UNKNOWN, Unit
from queen_installer.inputs import read_named_file
from queen_installer.master.errors import StateDenied, StateMalformed
from queen_installer.master.state import state_path
from queen_installer.master.timing import Timing, from_status
from queen_installer.users import User
from queen_installer.vendoring import vendor
from queen_manifests import documents, limits
from queen_manifests.errors import CheckFailed, QueenError


class Request(NamedTuple):
    options: Mapping[str, str | None]
    user: str | None
    php: str | None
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

    unit = units[0] if units else None
    view = view_of(findings, unit)

    def settings_for(*, any_dotenv: bool) -> Settings:
        return Settings(request.options, view.environ, default_app=view.app, any_dotenv=any_dotenv)

    ours = settings_for(any_dotenv=True)
    state_dir = _state_dir(findings, ours, config)
    user = _service_user(findings, request.user, unit, state_dir)
    vendored = vendor.default_path(ours.app.path)
    with installation.as_service_user(user, findings):
        theirs = settings_for(any_dotenv=user.uid != 0)
        installation.check_version(findings, theirs)
        installation.check_engine(findings, theirs, user)
        if state_dir:
            is_prepared = prepares(findings, unit, state_dir)
            installation.check_state(findings, state_dir, user, is_prepared=is_prepared)
        if os.geteuid() == user.uid and (view.launcher or os.path.lexists(vendored)):
            installation.check_runnable(findings, "launcher", view.launcher or vendored, user)
    if unit is None or any("vendor/bin/" in word for word in unit.words):
        programs.check_launcher(findings, vendored, user)
    if request.php or not view.php or programs.may_run(findings, "php", view.php, user):
        programs.check_php(findings, request.php or view.php or "php", ours.app.path, user)

    needs_grace = bool(units) and request.shutdown_grace is None
    if config:
        timing = Timing.of(config, str(request.config))
    else:
        timing = _last_timing(findings, state_dir, needs_grace)
    stopping.check_timing(findings, timing, request.shutdown_grace)
    for each in units:
        stopping.check_unit(findings, each, timing, request.shutdown_grace)
    return findings


def _state_dir(
    findings: Findings, settings: Settings, config: documents.Document | None
) -> str | None:
    with findings.checking("state"):
        path = state_path(settings)
        if (
            config
            and isinstance(configured := config.get("state_directory"), str)
            and configured.isprintable()
        ):
            engines = os.path.join(settings.app.path, configured)
            is_here = os.path.isdir(os.path.dirname(engines))
            if is_here and os.path.realpath(engines) != os.path.realpath(path):
                message = f"Laravel gives the engine {engines}, but the probes look in {path}"
                fix = "Set QUEEN_SUPERVISOR_STATE_DIRECTORY, and rebuild Laravel's config cache."
                findings.problem("state", "state.elsewhere", message, fix)
        return path
    return None


def _service_user(
    findings: Findings, given: str | None, unit: Unit | None, state_dir: str | None
) -> User:
    if given:
        return Given(given, "--user").parsed(User.parse)
    if unit and UNKNOWN not in unit.user:
        with findings.checking("unit"):
            return Given(unit.user, f"the user of {unit.name}").parsed(User.parse)
    if state_dir and os.geteuid() == 0:
        with suppress(OSError):
            return User.of(os.lstat(state_dir).st_uid)
    return User.of(os.geteuid())


def _last_timing(findings: Findings, state_dir: str | None, needs_grace: bool) -> Timing:
    try:
        return from_status(state_dir) if state_dir else Timing()
    except QueenError as error:
        if isinstance(error, StateMalformed):
            findings.problem("state", error.code, error.message, error.hint)
        elif isinstance(error, StateDenied) and needs_grace:
            message = f"the stop deadline cannot be checked against the master: {error.message}"
            fix = f"{error.hint} Or pass --shutdown-grace or --config."
            findings.problem("timing", "timing.unknown", message, fix)
        else:
            findings.skipped("timing", f"the last status document: {error.message}")
        return Timing()


def _read_units(path: str) -> list[Unit]:
    names = [path, *map(str, sorted(Path(f"{path}.d").glob("*.conf")))]
    files = [read_named_file(Given(name, "--unit"), unit_files.LIMIT) for name in names]
    try:
        return unit_files.parse(files, os.path.dirname(os.path.abspath(path)))
    except ValueError as error:
        message = f"cannot use {path}: {error}"
        fix = "Name a UTF-8 systemd unit or supervisord file. `queen service` prints one."
        raise CheckFailed("unit.malformed", message, fix) from None


def _read_config(path: str) -> documents.Document:
    try:
        config = documents.load(read_named_file(Given(path, "--config"), limits.MIB), limits.MIB)
        documents.field(config, "shutdown_grace", int)
        return config
    except ValueError as error:
        message = f"cannot use {path}: {error}"
        fix = "Save it again with `php artisan queen:supervisor-config > FILE`."
        raise CheckFailed("timing.config", message, fix) from None
