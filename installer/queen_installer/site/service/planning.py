"""From a site as it is to the site that a new definition would make, and that definition's plan."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from queen_app.given import Given
from queen_app.settings import STATE_DIR
from queen_installer.site import state_dir
from queen_installer.site.managers.interface import Manager, Plan, foreign
from queen_installer.site.managers.text import require_printable
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.site.model import Site, carried
from queen_installer.site.php_versions import installed_versions
from queen_installer.system.paths import unresolved
from queen_manifests.errors import SettingsError, quoted

DEFAULT_NAME = "queen-supervisor"


class ServiceOptions(NamedTuple):
    """What only `queen service` is told."""

    manager: Manager
    launcher: str | None = None
    grace: int | None = None
    hardened: bool | None = None
    writable: tuple[str, ...] = ()


def planned(site: Site, options: ServiceOptions) -> Site:
    """Return the live release, as the new definition would start it."""
    service = site.service
    if service and not service.command.app:
        raise foreign(
            f"{service.name} starts this app's master by a command that --install cannot replace",
            "If it is there only for that, remove it. Otherwise end that master",
        )
    environ = (service.environment if service else {"PATH": SERVICE_PATH}) | carried(site.caller)
    site = replace(site, release=os.path.realpath(site.link), environ=environ, php=_php(site))
    site.settings.trees()  # Refuses what the launcher would.
    launcher = unresolved(options.launcher) if options.launcher else site.app.service_launcher
    user = Given(site.user_name, "--user").parsed(_user)
    return replace(site, named_launcher=launcher, user_name=user)


def plan_of(
    site: Site, options: ServiceOptions, state: str, grace: int | None, *, is_by_root: bool
) -> Plan:
    """`site` is a planned one, and `grace` the app's own."""
    variables: dict[str, str | None] = {**carried(site.caller)}
    if STATE_DIR.variable not in site.environ:
        variables[STATE_DIR.variable] = None
    launcher = str(site.named_launcher)
    if not options.launcher:  # Through the live link, as a definition must not name one release.
        launcher = os.path.normpath(
            os.path.join(site.link, os.path.relpath(launcher, site.release))
        )
    root_may_make = False
    with suppress(SettingsError):  # A definition may be printed for a user who is not here yet.
        is_asked = site.caller.given(STATE_DIR) is not None
        root_may_make = state_dir.root_may_make(state, site.user, is_roots_choice=is_asked)
    plan = Plan(
        name=site.service.name if site.service else _free_name(site, options.manager),
        user=site.user_name,
        app=site.link,
        launcher=launcher,
        php=site.php,
        variables=variables,
        settings=site.settings,
        state_dir=state,
        root_may_make_state=root_may_make,
        grace=max(options.grace or 0, grace or 0),
        hardened=True if options.writable else options.hardened,
        writable=options.writable,
        existing=site.service,
        is_by_root=is_by_root,
    )
    texts = (
        value for value in (*plan, *plan.writable, *variables.values()) if isinstance(value, str)
    )
    require_printable(*texts)
    return plan


def require_clear_php(site: Site) -> None:
    """Only the user knows which of several versions the site deploys with."""
    versions = installed_versions(site.caller.environ.get("PATH", ""))
    if len(versions) > 1 and not (site.service or site.options.php):
        raise SettingsError(
            "settings.php",
            f"this host has several versions of PHP: {', '.join(versions)}",
            f"Name the one that the site deploys with, such as `--php {versions[-1]}`.",
        )


def require_own_name(site: Site, plan: Plan, manager: Manager) -> None:
    """An app has one service, and a name has one app."""
    if not plan.existing and _is_taken(site, manager, plan.name):
        message = f"{manager.name} has a service named {plan.name} already, which is not this app's"
        raise SettingsError("service.taken", message, "Leave --name out, or choose another name.")
    for other in (each for each in site.services.ours if each is not site.service):
        raise SettingsError(
            "service.taken",
            f"this app has a service already: {other.name}, in {other.files[0]}",
            f"To change that one, run this with {other.manager} and --name {other.name}. "
            "To replace it, first run "
            f"`sudo queen service {other.manager} --uninstall --name {other.name}`.",
        )


def _php(site: Site) -> str:
    """By its full path, as the service's PATH is not the shell's."""
    is_services = site.service and not site.options.php
    found = shutil.which(site.php, path=site.environ["PATH"] if is_services else None)
    return site.php if "/" in site.php or not found else os.path.abspath(found)


def _free_name(site: Site, manager: Manager) -> str:
    """A host's second site is named as its state directory is."""
    if site.options.name:
        return Given(site.options.name, "--name").parsed(_name)
    return state_dir.own_name(site) if _is_taken(site, manager, DEFAULT_NAME) else DEFAULT_NAME


def _is_taken(site: Site, manager: Manager, name: str) -> bool:
    return any((each.manager, each.name) == (manager.name, name) for each in site.services.others)


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?", text):
        raise ValueError(f"{quoted(text)} is not up to 64 lowercase letters, digits, . and -")
    return text


def _user(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}", text):
        raise ValueError(f"{quoted(text)} is not a user's name or uid")
    return text
