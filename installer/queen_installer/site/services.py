"""Which of this host's services start an app's master."""

from __future__ import annotations

import os
from typing import NamedTuple

from queen_app.given import Given
from queen_installer.master import holder
from queen_installer.site.managers import MANAGERS, text
from queen_installer.site.managers.interface import Service
from queen_installer.site.releases import is_same_app, is_sites_own, runs_app
from queen_installer.system.inputs import read_named_file
from queen_installer.system.paths import trail
from queen_manifests.errors import CheckFailed


class Services(NamedTuple):
    # An app should have one. That of the live release is first.
    ours: list[Service]
    others: list[Service]
    # Why it may have one that was not found.
    unknowns: list[str]
    # Its definition does not name the app. Only the master that it started does.
    is_by_process: bool = False


def find(app: str, *, may_control: bool = False) -> Services:
    """Find them from the real folder of any release. `may_control` is for root, whom all answer."""
    found = Services([], [], [])
    for manager in MANAGERS.values():
        services, unknowns = manager.survey(may_control=may_control)
        found.unknowns.extend(unknowns)
        for service in services:
            is_ours = _names(service, app)
            (found.ours if is_ours else found.others).append(service)
            if is_ours is None:
                found.unknowns.append(f"it is not clear which app {service.name} starts")
    found.ours.sort(key=lambda service: os.path.realpath(service.command.app or "") != app)
    if not found.ours and (hidden := _behind_the_master(found.others, app)):
        others = [each for each in found.others if each is not hidden]
        return Services([hidden], others, [], is_by_process=True)
    return found


def from_file(path: str) -> Services:
    """Read a definition that need not be installed."""
    data = read_named_file(Given(path, "--unit"), text.LIMIT)
    try:
        for manager in MANAGERS.values():
            services = manager.read(os.path.abspath(path), data)
            masters = [each for each in services if each.command.runs_a_master or not services[1:]]
            if masters:
                return Services(masters, [], [])
        raise ValueError("it defines no service or program that runs queen-supervisor")
    except ValueError as error:
        fix = "Name a UTF-8 systemd unit or supervisord file. `queen service` prints one."
        raise CheckFailed("unit.malformed", f"cannot use {path}: {error}", fix) from None


def _names(service: Service, app: str) -> bool | None:
    """Return None for a master's definition that may name the app."""
    if not service.command.runs_a_master:
        return False
    if service.command.app is None:
        return None
    if not is_same_app(service.command.app, app):
        return False
    # Anyone can point the symlink of their own service at this app.
    return is_sites_own(trail(service.command.app), app) or None


def _behind_the_master(services: list[Service], app: str) -> Service | None:
    """Find one that hides its app, as behind a wrapper script, by the master that it started."""
    # Not root's: cron, ssh and every other unit with no user would then count.
    masters = [master for master in holder.all_visible() if master.uid and runs_app(master, app)]
    unnamed = [each for each in services if each.command.app is None or _names(each, app) is None]
    return next((each for each in unnamed for master in masters if each.runs(master)), None)
