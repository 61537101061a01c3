"""Wait for a site's new workers, and if they do not come, say why in the caller's own output."""

from __future__ import annotations

import glob
import os
import re
import shlex
import sys
from contextlib import suppress

from queen_installer.gate.hints import as_user
from queen_installer.master.health import NO_DEPTH
from queen_installer.master.holder import Holder
from queen_installer.master.ready import Expectation, Readiness, wait_until_ready
from queen_installer.site.checks import state, storage
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site
from queen_installer.site.preflight import CHECK_THE_BROKER, without_logins
from queen_installer.system.logs import last_lines
from queen_manifests.errors import CheckFailed

# For a service to start the launcher, and the engine to take its lock, on a busy host.
_START_SECONDS = 15
# How long a manager that we do not know may take to start the next master.
_UNKNOWN_DELAY = 105


def wait(it: Inspection, limit: float | None, *, was_up: bool) -> Readiness:
    """Wait for the service's master."""
    site = it.site
    delay = site.service.restart_delay(was_up=was_up) if site.service else _UNKNOWN_DELAY
    return wait_until_ready(site.master, expectation(it, limit, delay))


def expectation(it: Inspection, limit: float | None, delay: float = 0) -> Expectation:
    """Say what to expect of a master of this release that is started after `delay` seconds."""
    start_seconds = _START_SECONDS + delay + 3 * it.boot_seconds
    recycling = it.app_config.recycling if it.app_config else ()
    return Expectation(it.site.release, start_seconds, recycling, it.ignored, limit)


def _is_brokers_fault(outcome: Readiness) -> bool:
    """The master itself gets no answer, so no release's code is to blame."""
    issues = outcome.seen.health.readiness_issues if outcome.seen else []
    return any(issue["code"] == NO_DEPTH for issue in issues)


def _hosts_fault(site: Site) -> str | None:
    """Name what would stop the workers of any release, and its fix."""
    state.check_disk(it := Inspection(site))
    storage.check_logs(it)
    found = next(iter(it.findings.problems), None)
    return f"The likely cause is that {found.message}. {found.fix}" if found else None


def show_cause(site: Site, outcome: Readiness, since: float, said: list[str] | None = None) -> str:
    """Show what this user can read of it. Return a sentence that says where to look.

    `said` is the output of a temporary master, which is not in the service's log.
    """
    if fault := _hosts_fault(site):
        return fault
    if outcome.seen and any(pool.failing for pool in outcome.seen.health.pools):
        return CHECK_THE_BROKER
    service = site.service if said is None else None
    lines = (service.log(since) if service else said) or _laravels_errors(site, since)
    for line in lines:
        site.reporter.note(f"from the log: {without_logins(line)}")
    if service:
        return f"{'There may be more' if lines else 'The cause may be'} in `{service.log_command}`."
    return f"{'The service' if said is None else 'Laravel'}'s log may have the cause."


def _laravels_errors(site: Site, since: float) -> list[str]:
    """A worker that dies as it boots reports there, and its user can always read it."""
    files = glob.glob(f"{glob.escape(site.app.storage)}/logs/laravel*.log")
    lines = last_lines(max(files, key=_written_at, default=""), since, None)
    return [line for line in lines if re.match(r"\[[^]]+\] \w+\.(ERROR|CRITICAL)", line)][-1:]


def _written_at(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_mtime
    return 0


def runs_another_release(site: Site, outcome: Readiness) -> bool:
    master = outcome.seen.holder if outcome.seen else None
    return master is not None and master.runs(site.release) is False


def is_releases_fault(site: Site, outcome: Readiness) -> bool:
    """Say whether its workers failed, with neither the broker nor the host to explain it."""
    return outcome.blames_workers and not (_is_brokers_fault(outcome) or _hosts_fault(site))


def not_ready(site: Site, outcome: Readiness, before: Holder | None, since: float) -> CheckFailed:
    if runs_another_release(site, outcome):
        hint = f"Its workers are running. Have the service start the app through {site.live}."
    elif _is_brokers_fault(outcome):
        hint = (
            "The new master is running, and jobs will run once the broker answers. "
            f"{CHECK_THE_BROKER} --ignore {NO_DEPTH} lets a deploy pass meanwhile."
        )
    else:
        now = "The new master keeps trying." if outcome.seen else "No workers are running."
        if site.service and not outcome.seen:
            now += f" If the service is stopped, start it with `{site.service.start_command}`."
        hint = f"{now} {show_cause(site, outcome, since)}"
        if is_releases_fault(site, outcome):
            hint += f" {_roll_back(site, before)}"
    return CheckFailed(
        "check.not_ready", f"this release's workers are not ready: {outcome.cause}", hint
    )


def not_ready_beside(
    site: Site, outcome: Readiness, old: Holder, since: float, said: list[str]
) -> CheckFailed:
    """Return the error for a temporary master whose workers did not become ready."""
    is_another = old.runs(site.release) is False
    earlier = f"the earlier release, {old.release_in_words}" if is_another else "what it ran before"
    hint = f"The old master was not touched, and still runs {earlier}. "
    if _is_brokers_fault(outcome):
        hint += f"{CHECK_THE_BROKER} --ignore {NO_DEPTH} lets a deploy pass meanwhile."
    else:
        hint += show_cause(site, outcome, since, said)
    if is_releases_fault(site, outcome):
        danger = (
            "The service would start this release next."
            if is_another
            else "Roll back now, because any worker that recycles loads the new code."
        )
        hint += f" {danger} {_roll_back(site, old)}"
    message = f"this release's workers are not ready: {outcome.cause}"
    return CheckFailed("check.not_ready", message, hint)


def _roll_back(site: Site, before: Holder | None) -> str:
    if site.live == site.release:
        return "To roll back, deploy the last good commit and run this again."
    is_known = (
        before and before.release not in (None, site.release) and not before.is_release_deleted
    )
    release = before.release if before and is_known else "the last good release"
    restart = ["supervisor", "restart", "--app-dir", site.live]
    again = shlex.join(["queen", *restart])
    # A plain `queen` is shown as this very program, which may be the failed release's own.
    if (program := os.path.realpath(sys.argv[0])).startswith(f"{site.release}/"):
        in_live = os.path.join(site.live, os.path.relpath(program, site.release))
        again = as_user(site.user.uid, [in_live, *restart])
    return f"To roll back, point {site.live} at {release} again, and run `{again}`."
