"""The steps of `queen service` that need the app. Root has the workers' user take each."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app.settings import STATE_DIR
from queen_installer.master import directory
from queen_installer.master.directory import MASTER_LOCK
from queen_installer.master.timing import from_status
from queen_installer.site import checks, releases, state_dir, workers
from queen_installer.site.checks import Purpose
from queen_installer.site.checks.app import check_configuration
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site
from queen_installer.site.probe import plain
from queen_installer.site.service.facts import Facts
from queen_installer.system.inputs import MAX_SECONDS
from queen_manifests.documents import Document
from queen_manifests.errors import CheckFailed, QueenError, SettingsError


def check_for_install(site: Site, *, is_by_root: bool) -> Document:
    """Refuse a site whose workers would not start. Change nothing."""
    inspection = Inspection(site, is_forced=site.options.name is not None)
    checks.require(inspection, Purpose.ACCESS)
    path = plain(_named_state_directory(site))
    is_absent = inspection.will_make_state = _is_to_be_made(site, path, is_by_root)
    _require_current_caches(site, path)  # Earlier, its hint could spread a path that is refused.
    checks.require(inspection, Purpose.INSTALL | Purpose.DEFINITION)
    grace = min(inspection.timing.shutdown_grace or 0, MAX_SECONDS)
    return Facts(path, is_absent, grace, not is_absent and _is_up_to_date(site))._asdict()


def check_for_print(site: Site, *, is_made_by_root: bool) -> Document:
    """Note why a definition may not start. The app may be deployed later, or elsewhere."""
    asked = site.caller.given(STATE_DIR)
    path = plain((site.caller if asked else site.settings).state_dir(site.link))
    directory.require_dedicated(path)
    will_make = is_made_by_root and state_dir.root_may_make(path, site)
    inspection, grace = Inspection(site, will_make_state=will_make), 0
    with suppress(QueenError):
        grace = from_status(path).shutdown_grace or 0
    try:
        checks.require(inspection, Purpose.DEFINITION)
    except QueenError as error:
        site.reporter.note(f"this service may not start, because {error.message}. {error.hint}")
    grace = min(max(grace, inspection.timing.shutdown_grace or 0), MAX_SECONDS)
    return Facts(path, not os.path.isdir(path), grace, False)._asdict()


def wait_for_workers(
    site: Site, name: str, limit: float | None, since: float, *, was_up: bool
) -> Document:
    check_configuration(inspection := Inspection(site))  # It says how long to wait, and for what.
    outcome = workers.wait(inspection, limit, was_up=was_up)
    if not (ready := outcome.ready):
        message = f"{name} is installed and keeps trying, but is not ready: {outcome.cause}"
        raise CheckFailed("check.not_ready", message, workers.show_cause(site, outcome, since))
    if (master := ready.holder) and not site.has_started(master):
        raise CheckFailed(
            "service.down",
            f"{name} is installed, but something else has started a master (PID {master.pid})",
            "Remove any other service or cron job that starts one. Run "
            f"`queen supervisor terminate --wait`, and see that {name} is started.",
        )
    return {"workers": ready.health.workers}


def _named_state_directory(site: Site) -> str:
    """Return the one that the app names. We never edit its env file, and only say what to add."""
    path = state_dir.named_by_app(site, site.link)
    stock = site.settings.state_dir(site.link)
    defined = site.service.environment.get(STATE_DIR.variable) if site.service else None
    asked = site.caller.state_dir(site.link) if site.caller.given(STATE_DIR) else None
    asked = asked or (defined and os.path.normpath(os.path.join(site.link, defined)))
    if asked and os.path.realpath(asked) != os.path.realpath(path or stock):
        raise state_dir.line_to_add(site, asked, f"it names {path or stock}, not {asked}")
    if path is None:
        # The env file may have lost its line, and the master run on where that pointed.
        for master in site.masters_elsewhere():
            raise state_dir.line_to_add(
                site, master.state_dir, f"its master runs in {master.state_dir}"
            )
        reasons = [flaw.reason for flaw in directory.flaws(stock, site.user)]
        is_in_release = os.path.realpath(stock).startswith(f"{site.release}/")
        if is_in_release and releases.site_folder(site.link) != site.release:
            reasons.append("each release has its own")
        if reasons:
            reason = f"Queen's default, {stock}, will not do, as {reasons[0]}"
            raise state_dir.line_to_add(site, state_dir.own_place(site), reason)
    return path or stock


def _require_current_caches(site: Site, path: str) -> None:
    is_in_env_file = site.app.from_env_file(STATE_DIR.variable)
    if is_in_env_file and (steps := state_dir.rebuild_caches(site, path)):
        raise SettingsError(
            "service.config_cache",
            "this release, or one that a rollback could return to, has a cached configuration "
            f"that does not name {path} yet, so nothing was changed",
            f"First {steps}. Then run this again.",
        )


def _is_to_be_made(site: Site, path: str, is_by_root: bool) -> bool:
    """Say whether the directory is absent. Refuse one that cannot be made, or is not this app's."""
    flaws = directory.flaws(path, site.user)
    is_users = os.path.lexists(path) and os.lstat(path).st_uid == site.user.uid
    is_roots = (
        is_by_root and os.path.isdir(os.path.dirname(path)) and state_dir.root_may_make(path, site)
    )
    if is_users:
        site.master_in(path).running()  # Refuses another app's.
    if shared := state_dir.sharer(site, path):
        raise shared
    if flaws and (is_users or not is_roots):
        raise state_dir.refusal(site, path, flaws)
    directory.require_dedicated(path)
    return not is_users


def _is_up_to_date(site: Site) -> bool:
    """A master writes its lock as it starts. An older one is of an earlier definition."""
    seen, service = site.master.running(), site.service
    if not (service and seen and seen.holder and site.has_started(seen.holder)):
        return False
    activity = service.activity()
    started = os.lstat(f"{site.state_dir}/{MASTER_LOCK}").st_mtime_ns
    return (
        seen.health.status.state == "running"
        and seen.holder.runs(site.release) is not False
        and (activity is None or (activity.is_enabled and not activity.is_stale))
        and started > os.stat(service.files[0]).st_mtime_ns
    )
