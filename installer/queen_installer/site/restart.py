"""Replace the running master with one of this release, if this release would run jobs."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from queen_installer.gate.decide import Gate
from queen_installer.master.errors import NoService, NotLive
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master
from queen_installer.site import checks, overlap, releases, workers
from queen_installer.site.checks import Purpose
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.managers.interface import Activity, Service
from queen_installer.site.model import Site, as_workers, to_its_end
from queen_installer.site.setup import Setup, SiteOptions, resolve
from queen_installer.site.turn import Turn
from queen_installer.system.reporter import Reporter
from queen_manifests.documents import Document, as_object, field
from queen_manifests.errors import CheckFailed, QueenError

_INSTALL = (
    "Add the service in the live release, with `sudo queen service systemd --install --user USER` "
    "or the command that the manual gives for the way you deploy."
)


class Restart(NamedTuple):
    gate: Gate
    reporter: Reporter
    ignored: Collection[str]
    # The user vouches that something will start the next master.
    force: bool
    overlaps: bool


class Ready(NamedTuple):
    # What `status --json` would print.
    status: Document
    pid: int
    workers: int

    @classmethod
    def parse(cls, reply: Document) -> Ready:
        status = as_object(reply.get("status"), "its status")
        return cls(status, field(status, "pid", int), field(reply, "workers", int))


def check_release(asked: Restart) -> Setup:
    """Check a release for `--dry-run`. It need not be live, and today's workers need not be up."""
    with _stopping_nothing():
        setup = _look(asked)
        as_workers(setup, partial(_check_release, asked), dict, asked.reporter)
    return setup


def restart(asked: Restart, limit: float | None) -> Ready:
    """Restart the workers. `limit` holds for each wait: our turn, the drain and the new workers."""
    with Turn(asked.reporter, limit) as turn:
        with _stopping_nothing():
            setup = turn.take(partial(_look, asked))
        return as_workers(setup, partial(_restart, asked, limit), Ready.parse, asked.reporter)


def _check_release(asked: Restart, site: Site) -> Document:
    if site.service or asked.force or (site.services.unknowns and site.masters()):
        checks.require(_inspection(site, asked), Purpose.RESTART)
        _to_overlap(site, asked)
        site.reporter.step(f"Checked that {site.release} would start.")
        if site.service and (down := _stopped(site.service, site.service.activity())):
            site.reporter.note(f"the restart itself will fail, because {down.message}. {down.hint}")
        return {}
    checks.require(inspection := _inspection(site, asked), Purpose.LAUNCHER)
    for reason in site.services.unknowns:
        site.reporter.note(f"the app may have a service that was not checked: {reason}.")
    found = (
        "No service of the app's was found"
        if site.services.unknowns
        else "The app has no service yet"
    )
    checked = (
        "only its launcher was checked" if inspection.started else "root ran none of its programs"
    )
    site.reporter.step(f"{found}, so {checked}.")
    return {}


def _restart(asked: Restart, limit: float | None, site: Site) -> Document:
    with _stopping_nothing():
        if not (site.service or site.services.unknowns or asked.force):
            raise _no_service(site)
        _require_live(site)
        checks.require(Inspection(site, is_forced=asked.force), Purpose.ACCESS)
        _to_overlap(site, asked)  # Refused before anything starts.
        checks.require(inspection := _inspection(site, asked), Purpose.RESTART)
        overlap.clear_leftovers(site, site.master_in_charge())
        if site.service and not asked.force:
            _require_a_next_master(site, site.service, site.master_in_charge())
        running = _to_overlap(site, asked)
        _require_live(site)  # Again: the check has taken seconds, and a later deploy may have won.
    site.reporter.step(f"Checked that {site.release} would start.")
    if running is None:
        return _replace_the_master(inspection, limit)

    def hand_over(site: Site) -> Document:
        with overlap.covering(it := replace(inspection, site=site), running, limit):
            with _stopping_nothing():
                _require_live(site)
            return _replace_the_master(it, limit)

    return to_its_end(site, hand_over)


def _to_overlap(site: Site, asked: Restart) -> Holder | None:
    """Return the master that a temporary one is to cover for. With none, it is a plain restart."""
    if not asked.overlaps or (old := site.master_in_charge()).lock() is None:
        return None
    return overlap.require_possible(site, old)


def _replace_the_master(it: Inspection, limit: float | None) -> Document:
    site = it.site
    before = (old := site.master_in_charge()).holder()
    for _ in range(2):  # The service may have started the release before, just ahead of us.
        was_up = _drain(site, old, limit)
        site.reporter.step("Waiting for the service to start this release's workers.")
        since = time.time()
        outcome = workers.wait(it, limit, was_up=was_up)
        if ready := outcome.ready:
            return {"status": ready.document(), "workers": ready.health.workers}
        _require_live(site)
        if not workers.runs_another_release(site, outcome):
            break
        old = site.master
    raise workers.not_ready(site, outcome, before, since)


@contextmanager
def _stopping_nothing() -> Iterator[None]:
    try:
        yield
    except NoService:
        raise
    except QueenError as error:
        raise CheckFailed(error.code, error.message, f"Nothing was stopped. {error.hint}") from None


def _look(asked: Restart) -> Setup:
    """Any other folder has no service either, and must not pass for a first deploy."""
    if not (app := asked.gate.caller.app).is_app:
        raise releases.wrong_folder(app)
    return resolve(asked.gate, SiteOptions())


def _inspection(site: Site, asked: Restart) -> Inspection:
    return Inspection(site, ignored=asked.ignored, is_forced=asked.force)


def _no_service(site: Site) -> QueenError:
    if not (site.masters() or (site.can_act and site.master.running())):
        message = "the app has no service yet, and no master is running"
        return NoService("service.none", message, f"That is normal at a first deploy. {_INSTALL}")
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


def _stopped(service: Service, activity: Activity | None) -> CheckFailed | None:
    if not (activity and activity.is_stopped):
        return None
    message = f"{service.name} is stopped, and would start no master"
    return CheckFailed("service.down", message, f"Start it with `{service.start_command}`.")


def _require_a_next_master(site: Site, service: Service, old: Master) -> None:
    """The definition restarts a master. But is this master the one whose exit it would notice?"""
    if down := _stopped(service, activity := service.activity()):
        raise down
    if (master := old.holder()) and site.has_started(master):
        is_noticed = service.command.runs_a_master or service.is_main_process(master)
        doubt = None if is_noticed else "it starts the master by a script that may outlive it"
    else:
        is_unowned = activity is None and old.lock() is not None
        doubt = "cannot tell whether it started the current one" if is_unowned else None
    if doubt:
        message = f"it is not certain that {service.name} would start the next master: {doubt}"
        fix = "`queen doctor` says what to fix. If you are sure that it would, pass --force."
        raise CheckFailed("service.unknown", message, fix)


def _drain(site: Site, old: Master, limit: float | None) -> bool:
    """Return whether there was a master."""
    if old.lock() is None:
        site.reporter.step("No master is running, so there is none to stop.")
        return False
    was_paused = (seen := old.running()) and seen.health.status.state == "paused"
    site.reporter.step("Letting the old master's jobs finish.")
    try:
        old.stop(limit)
    except NotLive as error:
        how = f"with `{site.service.start_command}`" if site.service else "by hand"
        hint = f"Nothing was stopped. The old master hangs: restart its service {how}."
        raise NotLive(error.code, error.message, hint) from None
    if was_paused:
        site.reporter.note(
            "the old master was paused. That pause has ended, and jobs will run again."
        )
    return True
