"""What the app tells the master, and what the engine and the broker make of it."""

from __future__ import annotations

import os
import re
import time
from functools import partial

from queen_app.given import Given
from queen_installer.gate.hints import as_user
from queen_installer.master.configuration import LIMIT, Configuration
from queen_installer.master.health import NO_DEPTH
from queen_installer.master.timing import Timing
from queen_installer.site import preflight
from queen_installer.site.checks.inspection import Inspection
from queen_installer.system.inputs import read_named_file
from queen_manifests import documents
from queen_manifests.errors import CheckFailed, quoted

# What PHP and Composer say of code that needs another PHP, or one of its extensions. A PHP that
# does not display its errors says nothing.
_OTHER_PHP = re.compile(
    r"(?i)PHP version|extension|Parse ?error|syntax error|undefined function|printed nothing"
)


def check_configuration(it: Inspection) -> None:
    if it.saved:
        it.app_config = _read_saved(it.saved, it.site.state_dir, it.site.release)
        it.findings.not_proved(f"the app was not booted, because --config names {it.saved}")
    elif it.findings.has_problem("php") or not it.can_act:
        it.findings.not_proved("the app was not booted. Fix the problems above first")
    else:
        started = time.monotonic()
        it.app_config = preflight.configuration(it.site.runner, partial(_boot_advice, it))
        it.boot_seconds = time.monotonic() - started
        it.findings.ok("the app boots, and Queen's client accepts its configuration")


def check_engines_verdict(it: Inspection) -> None:
    if it.saved or not it.app_config:
        return
    if not it.started or it.findings.has_problem("disk"):
        it.findings.not_proved("the engine was not asked whether it accepts the configuration")
        return
    for warning in preflight.engines_verdict(it.site.runner, it.started):
        it.findings.note(f"Queen warns: {warning.rstrip('.')}")
    it.findings.ok("the engine accepts the configuration too")


def check_broker(it: Inspection) -> None:
    """While the broker is down for everyone, a deploy may be the very thing that mends it."""
    if it.saved or not it.app_config or NO_DEPTH in it.ignored:
        return
    if not it.started or it.findings.has_problem("disk", "config"):
        it.findings.not_proved("the broker was not asked. Fix the problems above first")
    elif not (silence := preflight.brokers_silence(it.site.runner, it.started)):
        it.findings.ok("the broker answers with this release's settings")
    elif _live_master_has_a_depth(it, silence):
        it.findings.problem(
            "app.broker",
            f"this release cannot reach the broker, though the running master can: {silence}",
            f"{preflight.CHECK_THE_BROKER} `restart` skips this check with --ignore {NO_DEPTH}.",
        )
    else:
        it.findings.note(f"the broker does not answer: {silence}", preflight.CHECK_THE_BROKER)


def check_maintenance(it: Inspection) -> None:
    if os.path.exists(os.path.join(it.site.app.storage, "framework/down")):
        message = "the app is in maintenance mode, in which workers take no jobs"
        up = as_user(it.site.user.uid, [it.site.php, f"{it.site.release}/artisan", "up"])
        it.findings.note(message, f"`{up}` ends that.")


def check_timing(it: Inspection) -> None:
    findings, timing = it.findings, it.timing
    grace, origin = timing.grace
    for name, timeout, retry_after in timing.pools:
        pool = f"pool {quoted(name)} has timeout {timeout}"
        if timeout is None or retry_after is None:
            findings.not_proved(f"pool {quoted(name)} lacks its timeout or retry_after")
            return
        if timeout >= retry_after:
            message = f"{pool}, not below its retry_after {retry_after}: a job can run twice"
            fix = f"Raise retry_after above {timeout} in config/queen.php."
            findings.problem("timing.retry_after", message, fix)
        if timeout >= grace:
            message = f"{pool}, not below shutdown_grace {grace} ({origin}): a stop can kill a job"
            fix = f"Raise shutdown_grace above {timeout} in config/queen.php."
            findings.problem("timing.grace", message, fix)
    if timing.pools:
        findings.ok(f"each timeout is below its retry_after and shutdown_grace {grace}")
    else:
        findings.not_proved("neither the app nor a status gave the pools' timeouts")


def _boot_advice(it: Inspection, said: str) -> str:
    if not os.path.isdir(it.site.app.client):
        return "Queen's client is not installed in this release, so run `composer install` first."
    if not _OTHER_PHP.search(said):
        return ""
    # No command is given: it would be spelt as this release's bin/queen, for root to run.
    return (
        f"If this release needs another PHP than {it.site.php}, install the service again with "
        f"--php PATH. Do that in {it.site.link}, while a release that works is live."
    )


def _live_master_has_a_depth(it: Inspection, silence: str) -> bool:
    """Supervisors may have different brokers, so ask of the one that the engine named."""
    seen = it.site.master_in_charge().running()
    pools = seen.health.pools if seen and seen.health.status.live else []
    named = [pool for pool in pools if silence.startswith(f"[{pool.supervisor}:")]
    return any(pool.has_depth for pool in named or pools)


def _read_saved(path: str, state_dir: str, release: str) -> Configuration:
    try:
        document = documents.load(read_named_file(Given(path, "--config"), LIMIT), LIMIT)
        documents.field(document, "shutdown_grace", int)
    except ValueError as error:
        fix = "Leave --config out, and doctor asks the app itself."
        raise CheckFailed("timing.config", f"cannot use {path}: {error}", fix) from None
    named = document.get("state_directory")
    if isinstance(named, str) and named.isprintable():
        named = os.path.join(release, named)
        # It may have been saved on another host.
        state_dir = named if os.path.isdir(os.path.dirname(named)) else state_dir
    return Configuration(state_dir, Timing.of(document, path))
