"""Replace the running master with one of this release, if this release would start."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from queen_installer.master import directory
from queen_installer.master.artisan import Runner
from queen_installer.master.errors import NotLive, NotReady, OtherRelease
from queen_installer.master.health import Health
from queen_installer.master.operate import DEFAULT_WAIT, Master
from queen_manifests.errors import CheckFailed, QueenError


class Service(NamedTuple):
    """What starts the next master. Where no definition was found, only a guess at how."""

    runner: Runner
    # None for Queen's master in PHP.
    launcher: str | None
    # The release that its last master ran, if that can be seen.
    previous: str | None
    # The app as the service names it, such as through `current`.
    app: str
    log_command: str | None = None
    start_command: str | None = None
    # What its definition needs before it comes back after a clean exit.
    restart_fix: str | None = None


def restart(
    master: Master,
    service: Service,
    wait: float | None,
    ignored: Collection[str],
    tell: Callable[[str], None],
) -> Health:
    """`wait` limits the drain, and then the wait for workers."""
    with stopping_nothing():
        _require_live_release(master, service)
        _prove(master, service)
        old = master.in_charge()
        is_held = old.is_held()
        if is_held and service.restart_fix:
            message = "the service would not start a master again once the old one has ended"
            raise CheckFailed("unit.restart", message, service.restart_fix)
    tell(f"Checked that {master.app.path} would start.")
    if is_held:
        tell("Letting the old master's jobs finish.")
        _drain(old, service, wait)
    else:
        tell("No master is running, so there is none to stop.")
    tell("Waiting for the service to start this release's workers.")
    try:
        return master.wait_until_ready(wait or DEFAULT_WAIT, ignored)
    except OtherRelease:
        raise
    except NotReady as error:
        error.hint = f"{_what_is_left(error, service)} {_how_to_roll_back(master, service)}"
        raise


@contextmanager
def stopping_nothing() -> Iterator[None]:
    try:
        yield
    except QueenError as error:
        error.hint = f"Nothing was stopped. {error.hint}"
        error.exit_code = CheckFailed.exit_code
        raise


def _require_live_release(master: Master, service: Service) -> None:
    app = master.app
    if (live := os.path.realpath(service.app)) != app.path:
        hint = f"Point {service.app} at this release first, then run this again."
        if live == service.app:
            hint = "Its definition names one release. `queen doctor` says how to mend that."
        message = f"the service starts {live}, not this release, {app.path}"
        raise CheckFailed("check.not_current", message, hint)


def _prove(master: Master, service: Service) -> None:
    app, runner = master.app, service.runner
    if service.launcher:
        runner.require_launcher(service.launcher)
    configuration = runner.configuration()
    configuration.require_probed_at(master.state_dir)
    path = configuration.state_directory
    if faults := directory.faults(path, runner.user):
        raise directory.refusal(faults, path, runner.user, directory.spare_directory(app))


def _drain(master: Master, service: Service, wait: float | None) -> None:
    try:
        master.stop(wait)
    except NotLive as error:
        how = f"with `{service.start_command}`" if service.start_command else "by hand"
        error.hint = f"Nothing was stopped. The old master hangs: restart its service {how}."
        raise


def _what_is_left(error: NotReady, service: Service) -> str:
    log = f"`{service.log_command}`" if service.log_command else "the service's log"
    if error.is_live:
        return f"The new master is running and keeps trying. For the cause, see {log}."
    if service.start_command:
        start = f"If the service is stopped, start it with `{service.start_command}`."
    else:
        start = "No service was found: `sudo queen service systemd --install` adds one."
    return f"No workers are running. For the cause, see {log}. {start}"


def _how_to_roll_back(master: Master, service: Service) -> str:
    if service.app == master.app.path:
        return "To roll back, deploy the last good commit and run this again."
    is_known = service.previous and service.previous != master.app.path
    release = service.previous if is_known else "the last good release"
    again = shlex.join(["queen", "supervisor", "restart", "--app-dir", service.app])
    return f"To roll back, point {service.app} at {release} again, and run `{again}`."
