"""What the app tells the master: its state directory, and the times that decide a clean stop."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app.given import Given
from queen_app.settings import STATE_DIR
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.subject import Subject
from queen_installer.master import directory
from queen_installer.master.artisan import Configuration
from queen_installer.master.errors import StateDenied
from queen_installer.master.timing import Timing, from_status
from queen_installer.service import preflight, site_state
from queen_installer.service.systemd import MAKE_AS_ROOT, MANAGED_FOLDERS
from queen_installer.service.unit import Unit
from queen_installer.system.inputs import read_named_file
from queen_manifests import documents, limits
from queen_manifests.errors import CheckFailed, QueenError, quoted


def ask(findings: Findings, subject: Subject, saved: str | None) -> Configuration | None:
    with findings.checking("config"):
        if saved:
            told = _read_saved(saved, subject)
            findings.not_proved("config", f"the app was not asked, as {saved} speaks for it")
            return told
        if findings.has_problem("php"):
            findings.not_proved("config", "the app was not asked. Mend its PHP first")
            return None
        try:
            subject.require_safe_for_root(subject.runner.php)
            told = subject.runner.configuration()
        except StateDenied as error:
            findings.not_proved("config", f"the app was not asked: {error.message}")
            return None
        findings.ok("config", "the app boots, and Queen's client accepts its configuration")
        return told
    return None


def state_dir(subject: Subject, told: Configuration | None) -> str:
    return told.state_directory if told else subject.settings.state_dir()


def check_state(findings: Findings, subject: Subject, told: Configuration | None) -> None:
    app, user = subject.settings.app, subject.user
    with findings.checking("state"):
        path = state_dir(subject, told)
        if not subject.can_act:
            return findings.not_proved("state", f"only {user.name} or root can look into {path}")
        php = subject.runner.php
        recache = (
            site_state.cache_commands(app, subject.probes.state_dir(), php, user) if told else []
        )
        if told and recache:  # The cached directory is not the one to mend.
            _check_probed(subject, told, recache)
        is_made = any(_makes(findings, unit, path) for unit in subject.units)
        if refusal := preflight.state_refusal(path, app, user, will_be_made=is_made):
            if not subject.units and subject.settings.get(STATE_DIR) is None:
                refusal.hint += " `sudo queen service systemd --install` also sees to this."
            findings.refused("state", refusal)
        for other in site_state.sharers(path, app):
            findings.refused("state", preflight.shared_state(path, other, app))
        if told and not findings.has_problem("state"):
            _check_probed(subject, told, recache)
        if subject.units and not is_made and os.path.realpath(path).startswith("/run/"):
            fix = f"Move it to {directory.spare_directory(app)}, in the app's .env."
            findings.note("state", f"{path} is lost at a reboot, and nothing makes it again", fix)
        findings.ok("state", f"the engine accepts {path} as its state directory")
    return None


def _check_probed(subject: Subject, told: Configuration, recache: list[str]) -> None:
    app = subject.settings.app
    try:
        told.require_probed_at(subject.probes.state_dir())
    except CheckFailed as error:
        if recache:
            error.hint = f"Its cached configuration is older. Run `{'`, and `'.join(recache)}`."
        elif not os.path.exists(f"{app.path}/{site_state.CONFIG_CACHE}"):
            line = site_state.env_line(told.state_directory)
            error.hint = f"Put `{line}` in {app.env_file}, and name no other in this shell."
        raise


def _makes(findings: Findings, unit: Unit, path: str) -> bool:
    """Does the service manager make the state directory?"""
    for prefix, key in MANAGED_FOLDERS.items():
        if path in (prefix + name for name in unit.keys.get(key, "").split()):
            if unit.keys.get(f"{key}Mode", "0755").lstrip("0") != "700":
                message = f"{key} makes {path} with a mode that the engine refuses"
                findings.problem("unit", "unit.state_mode", message, unit.fix(f"{key}Mode=0700"))
            return True
    return f"+{MAKE_AS_ROOT}" in unit.keys.get("ExecStartPre", "")


def check_timing(
    findings: Findings, subject: Subject, told: Configuration | None, given_grace: int | None
) -> Timing:
    timing = told.timing if told else Timing()
    if not told:
        with suppress(QueenError):
            timing = from_status(subject.settings.state_dir())
    grace, origin = timing.grace(given_grace)
    for name, timeout, retry_after in timing.pools:
        pool = f"pool {quoted(name)} has timeout {timeout}"
        if timeout is None or retry_after is None:
            findings.not_proved("timing", f"pool {quoted(name)} lacks its timeout or retry_after")
            return timing
        if timeout >= retry_after:
            message = f"{pool}, not below its retry_after {retry_after}: a job can run twice"
            fix = f"Raise retry_after above {timeout} in config/queen.php."
            findings.problem("timing", "timing.retry_after", message, fix)
        if timeout >= grace:
            message = f"{pool}, not below shutdown_grace {grace} ({origin}): a stop can kill a job"
            fix = f"Raise shutdown_grace above {timeout} in config/queen.php."
            findings.problem("timing", "timing.grace", message, fix)
    if timing.pools:
        findings.ok("timing", f"each timeout is below its retry_after and shutdown_grace {grace}")
    else:
        findings.not_proved("timing", "neither the app nor a status gave the pools' timeouts")
    return timing


def _read_saved(path: str, subject: Subject) -> Configuration:
    try:
        document = documents.load(read_named_file(Given(path, "--config"), limits.MIB), limits.MIB)
        documents.field(document, "shutdown_grace", int)
    except ValueError as error:
        fix = "Leave --config out, and doctor asks the app itself."
        raise CheckFailed("timing.config", f"cannot use {path}: {error}", fix) from None
    named = document.get("state_directory")
    # It may have been saved on another host.
    if isinstance(named, str) and named.isprintable():
        named = os.path.join(subject.settings.app.path, named)
        if os.path.isdir(os.path.dirname(named)):
            return Configuration(named, Timing.of(document, path))
    return Configuration(subject.settings.state_dir(), Timing.of(document, path))
