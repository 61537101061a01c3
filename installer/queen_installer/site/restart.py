"""Replace the running master with one of this release, if this release would run jobs."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from queen_app.settings import Settings
from queen_installer.master.errors import AS_THE_WORKERS, NoService, NotLive, StateDenied
from queen_installer.master.health import NO_DEPTH
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master, Seen
from queen_installer.master.ready import Readiness
from queen_installer.site import checks, workers
from queen_installer.site.checks import Purpose
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site, Wishes, resolve
from queen_installer.system.users import User, is_root
from queen_installer.system.voice import Voice
from queen_manifests.errors import CheckFailed, QueenError

_INSTALL = (
    "Run `sudo queen service systemd --install` in the live release, or the same with supervisord."
)


class Restart(NamedTuple):
    caller: Settings
    voice: Voice
    ignored: Collection[str]
    # The user vouches that something will start the next master.
    force: bool


def check_release(asked: Restart) -> Site:
    """`--dry-run`. The release need not be live, and today's workers need not be up."""
    with _stopping_nothing():
        site = _resolve(asked)
        if site.service or asked.force or site.services.unknowns:
            checks.require(_inspection(site, asked), Purpose.RESTART)
            site.voice.step(f"Checked that {site.release} would start.")
        else:
            checks.require(_inspection(site, asked), Purpose.LAUNCHER)
            site.voice.step("The app has no service yet, so only its launcher was checked.")
    return site


def restart(asked: Restart, limit: float | None) -> Seen:
    """`limit` holds for the drain, and then for the wait for workers."""
    with _stopping_nothing():
        site = _resolve(asked)
        if not (site.service or asked.force or site.services.unknowns):
            raise _no_service(site)
        _require_live(site)
        checks.require(inspection := _inspection(site, asked), Purpose.RESTART)
        old = site.master_in_charge()
        before = old.holder()
        if not asked.force:
            _require_a_next_master(site, old, before)
        _require_live(site)  # Again: the check has taken seconds, and a later deploy may have won.
    site.voice.step(f"Checked that {site.release} would start.")
    for _ in range(2):  # A master of the release before may have been starting, with no lock yet.
        was_up = _drain(site, old, limit)
        site.voice.step("Waiting for the service to start this release's workers.")
        since = time.time()
        outcome = workers.wait(inspection, limit, was_up=was_up)
        if outcome.seen and not outcome.cause:
            return outcome.seen
        _require_live(site)
        if was_up or not _runs_another_release(site, outcome):
            break
        old = site.master
    raise _not_ready(site, outcome, before, since)


@contextmanager
def _stopping_nothing() -> Iterator[None]:
    try:
        yield
    except NoService:
        raise
    except QueenError as error:
        raise CheckFailed(error.code, error.message, f"Nothing was stopped. {error.hint}") from None


def _resolve(asked: Restart) -> Site:
    """Where no definition says how the app is run, an ordinary user's own master does."""
    site = resolve(asked.caller, Wishes(), asked.voice)
    is_defined = (
        site.service and site.service.command.runs_a_master and not any(site.service.unknowns())
    )
    seen = site.master.running() if is_root() and not site.service else None
    if seen and seen.holder and seen.holder.uid != site.user.uid:
        message = f"root would check the app as {site.user.name}, who does not run its master"
        raise StateDenied("state.denied", message, AS_THE_WORKERS)
    if is_root() or is_defined:
        return site
    if not site.service:
        site = replace(
            site, user_name=User.of(os.geteuid()).name, environ=site.environ | {**os.environ}
        )
    if site.user.uid == os.geteuid():
        seen = site.master.running()
        if seen and seen.holder:
            php = site.php if site.service and site.service.command.php else seen.holder.php
            return replace(site, php=php or "php", environ=seen.holder.environ | site.environ)
    return site


def _inspection(site: Site, asked: Restart) -> Inspection:
    return Inspection(site, ignored=asked.ignored, is_forced=asked.force)


def _no_service(site: Site) -> QueenError:
    if not site.master_in_charge().running():
        return NoService(
            "service.none", "the app has no service yet, and no master is running", _INSTALL
        )
    return CheckFailed(
        "service.unknown",
        "a master is running, but no systemd or supervisord service would start the next one",
        f"{_INSTALL} If another manager keeps it running, such as runit, pass --force.",
    )


def _require_live(site: Site) -> None:
    if (live := os.path.realpath(site.live)) != site.release and site.live != live:
        raise CheckFailed(
            "check.not_current",
            f"{site.live} leads to {live}, not to this release, {site.release}",
            "If a later deploy has made that one live, there is nothing to do. Otherwise run this "
            "after the switch, or check this release before it with --dry-run.",
        )


def _require_a_next_master(site: Site, old: Master, master: Holder | None) -> None:
    """The definition restarts a master. But is this master the one whose exit it would notice?"""
    if not (service := site.service):
        return
    activity, start = service.activity(), f"`{service.start_command}`"
    if activity and activity.is_stopped:
        message = f"{service.name} is stopped, so it would start no master"
        raise CheckFailed("service.down", message, f"Start it with {start}.")
    if master and site.has_started(master):
        is_noticed = service.command.runs_a_master or service.is_main_process(master)
        doubt = None if is_noticed else "it starts the master by a script that may outlive it"
    else:
        is_unowned = activity is None and old.lock() is not None
        doubt = "it was not seen to have started this one" if is_unowned else None
    if doubt:
        message = f"it is not certain that {service.name} would start the next master: {doubt}"
        fix = "`queen doctor` says what to mend. If you are sure that it would, pass --force."
        raise CheckFailed("service.unknown", message, fix)


def _drain(site: Site, old: Master, limit: float | None) -> bool:
    """Return whether there was a master."""
    if old.lock() is None:
        site.voice.step("No master is running, so there is none to stop.")
        return False
    was_paused = (seen := old.running()) and seen.health.status.state == "paused"
    site.voice.step("Letting the old master's jobs finish.")
    try:
        old.stop(limit)
    except NotLive as error:
        how = f"with `{site.service.start_command}`" if site.service else "by hand"
        hint = f"Nothing was stopped. The old master hangs: restart its service {how}."
        raise NotLive(error.code, error.message, hint) from None
    if was_paused:
        site.voice.note("the old master was paused. That pause has ended, and jobs will run again.")
    return True


def _runs_another_release(site: Site, outcome: Readiness) -> bool:
    master = outcome.seen.holder if outcome.seen else None
    return master is not None and master.runs(site.release) is False


def _not_ready(site: Site, outcome: Readiness, before: Holder | None, since: float) -> CheckFailed:
    if _runs_another_release(site, outcome):
        hint = f"Its workers are running. Have the service start the app through {site.live}."
    elif workers.is_brokers_fault(outcome):
        hint = (
            "The new master is running, and jobs will run once the broker answers. Check the "
            f"broker, and its address in .env. --ignore {NO_DEPTH} lets a deploy pass meanwhile."
        )
    else:
        state = "The new master keeps trying." if outcome.seen else "No workers are running."
        if site.service and not outcome.seen:
            state += f" If the service is stopped, start it with `{site.service.start_command}`."
        hint = f"{state} {workers.show_cause(site, outcome, since)} {_roll_back(site, before)}"
    return CheckFailed(
        "check.not_ready", f"this release's workers are not ready: {outcome.cause}", hint
    )


def _roll_back(site: Site, before: Holder | None) -> str:
    if site.live == site.release:
        return "To roll back, deploy the last good commit and run this again."
    is_known = (
        before and before.release not in (None, site.release) and not before.is_release_deleted
    )
    release = before.release if before and is_known else "the last good release"
    again = ["queen", "supervisor", "restart", "--app-dir", site.live]
    return f"To roll back, point {site.live} at {release} again, and run `{shlex.join(again)}`."
