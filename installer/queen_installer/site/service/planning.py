"""Plan a new definition. This runs as root, and takes what the app's files say from children."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from queen_app.app import LAYOUT_VARIABLES
from queen_app.given import Given
from queen_app.settings import INSTALL_PATH, STATE_DIR
from queen_installer.gate import as_root
from queen_installer.gate.child import Link
from queen_installer.master import directory
from queen_installer.site import exposure, probe, state_dir
from queen_installer.site.managers.interface import Manager, Plan, foreign
from queen_installer.site.managers.text import require_printable
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.site.php_versions import installed_versions
from queen_installer.site.service.facts import Facts, Layout
from queen_installer.site.setup import NewStart, Setup, carried
from queen_installer.system.paths import unresolved
from queen_installer.system.reporter import SILENT
from queen_installer.system.users import User, names_of
from queen_manifests.documents import Document
from queen_manifests.errors import CheckFailed, SettingsError, quoted

DEFAULT_NAME = "queen-supervisor"
# Who runs PHP for the web server on Debian, Red Hat and Arch.
_WEB_USERS = ("www-data", "apache", "nginx", "http")


class ServiceOptions(NamedTuple):
    """What only `queen service` is told."""

    manager: Manager
    launcher: str | None = None
    grace: int | None = None
    hardened: bool | None = None
    writable: tuple[str, ...] = ()


def planned(setup: Setup, options: ServiceOptions) -> tuple[Setup, Layout]:
    """Return the live release, as the new definition would start it."""
    service, gate, link, user = setup.service, setup.gate, setup.link, _user_of(setup)
    if service and not service.command.app:
        raise foreign(
            f"{service.name} starts this app's master by a command that --install cannot replace",
            "If it is there only for that, remove it. Otherwise end that master",
        )
    release, php = os.path.realpath(link), _php(setup)
    require_printable(link, php, *options.writable, options.launcher or "")
    defined = setup.believed_variables
    places = {k: v for k, v in defined.items() if k in (*LAYOUT_VARIABLES, INSTALL_PATH.variable)}
    launcher = options.launcher and unresolved(options.launcher)

    def read_layout(_: Link) -> Document:
        settings = probe.as_found(release, places | carried(gate.caller), {}, as_root.beliefs())
        return Layout.read(settings, link, launcher, user).document()

    layout = gate.run_as(gate.release_owner, read_layout, Layout.parse, SILENT)
    layout = layout._replace(launcher=launcher or layout.launcher)
    return replace(setup, release=release, new=NewStart(link, php, layout.launcher)), layout


def plan_of(
    setup: Setup, options: ServiceOptions, layout: Layout, facts: Facts, *, is_by_root: bool
) -> Plan:
    """`setup` is a planned one."""
    variables: dict[str, str | None] = {**carried(setup.caller)}
    require_printable(*filter(None, variables.values()))
    return Plan(
        name=setup.service.name if setup.service else _free_name(setup, options.manager),
        user=_user_of(setup),
        app=setup.link,
        launcher=layout.launcher,
        python=layout.python,
        php=setup.new.php if setup.new else _php(setup),
        variables=variables,
        trees=layout.trees,
        shared=layout.shared,
        state_dir=facts.state_dir,
        root_may_make_state=state_dir.root_may_make(facts.state_dir, setup),
        grace=max(options.grace or 0, facts.grace),
        hardened=True if options.writable else options.hardened,
        writable=options.writable,
        existing=setup.service,
        dropped=(*_exposed_logs(setup),) if is_by_root else (),
        is_by_root=is_by_root,
    )


def require_named_user(setup: Setup) -> None:
    """Refuse to guess who runs a new service's jobs. Every later deploy depends on it."""
    if not (setup.service or setup.options.user):
        owner = setup.gate.folder_owner
        others = f", or `--user {owner.name}` if PHP runs as the app's owner" if owner.uid else ""
        raise SettingsError(
            "settings.user",
            "a new service needs --user, to say who runs the jobs",
            f"Name the user that runs the site's PHP: `--user {_web_user()}` if that is the web "
            f"server's{others}.",
        )


def require_clear_php(setup: Setup) -> None:
    """Refuse to guess which of several versions the site deploys with."""
    versions = installed_versions(setup.caller.environ.get("PATH", ""))
    if len(versions) > 1 and not (setup.service or setup.options.php):
        raise SettingsError(
            "settings.php",
            f"this host has several versions of PHP: {', '.join(versions)}",
            f"Name the one that the site deploys with, such as `--php {versions[-1]}`.",
        )


def require_own_name(setup: Setup, plan: Plan, manager: Manager) -> None:
    """Refuse a second service for an app, and a second app for a name."""
    if not plan.existing and _is_taken(setup, manager, plan.name):
        message = f"{manager.name} has a service named {plan.name} already, which is not this app's"
        raise SettingsError("service.taken", message, "Leave --name out, or choose another name.")
    for other in (each for each in setup.services.ours if each is not setup.service):
        raise SettingsError(
            "service.taken",
            f"this app has a service already: {other.name}, in {other.files[0]}",
            f"To change that one, run this with {other.manager} and --name {other.name}. "
            "To replace it, first run "
            f"`sudo queen service {other.manager} --uninstall --name {other.name}`.",
        )


def require_no_third_user(setup: Setup, plan: Plan) -> None:
    """Refuse a path by which a third user could choose what the service runs or writes."""
    programs = [
        plan.php,
        plan.python or "",
        *[plan.launcher] * (not plan.launcher.startswith(f"{plan.app}/")),
    ]
    paths = (plan.app, os.path.dirname(plan.state_dir), *plan.writable, *programs)
    for path in (path for path in paths if path.startswith("/")):
        if others := exposure.third_users(setup, path, is_run=path in programs):
            raise SettingsError(
                "service.foreign",
                f"the service would use {path}, which {names_of(others)} could replace",
                "Let only root and the app's own users write it and the folders above it, or "
                "name another path.",
            )


def require_state_directory(setup: Setup, plan: Plan) -> None:
    """Refuse a folder that is not the workers' own, whatever the child that named it found."""
    if os.path.lexists(plan.state_dir) and not plan.root_may_make_state:
        found = os.lstat(plan.state_dir)
        if reason := directory.difference(found, setup.user.uid, stat.S_IFDIR | 0o700):
            hint = f"Give {STATE_DIR.variable} in the app's .env a folder that is not there yet."
            raise CheckFailed("state.unsafe", f"{plan.state_dir} {reason}", hint)


def _exposed_logs(setup: Setup) -> Iterator[str]:
    """Yield each key of the old definition whose log is not safe. Refuse any other such file."""
    for each in setup.service.opened_by_root() if setup.service else ():
        if others := exposure.against_root(each.path):
            if not (each.is_log and setup.service and each.file == setup.service.files[0]):
                raise foreign(
                    f"{each.key} in {each.file} has root open {each.path}, which "
                    f"{names_of(others)} could point at any other file",
                    "Remove that line, or move the file to a folder that only root can write",
                )
            yield each.key


def _user_of(setup: Setup) -> str:
    """A definition may be printed before any user is known."""
    return Given(setup.user_name or _web_user(), "--user").parsed(_user)


def _web_user() -> str:
    for name in _WEB_USERS:
        with suppress(ValueError):
            return User.parse(name).name
    return _WEB_USERS[0]


def _php(setup: Setup) -> str:
    """Return it by its full path, as the service's PATH is not the shell's."""
    asked, service = setup.options.php, setup.service
    php = asked or (service and service.command.php) or "php"
    if "/" in php:
        return unresolved(php) if asked else php
    path = (
        service.environment.get("PATH", SERVICE_PATH)
        if service and setup.is_believed and not asked
        else None
    )
    return os.path.abspath(found) if (found := shutil.which(php, path=path)) else php


def _free_name(setup: Setup, manager: Manager) -> str:
    """A host's second site is named as its state directory is."""
    if setup.options.name:
        return Given(setup.options.name, "--name").parsed(_name)
    return state_dir.own_name(setup) if _is_taken(setup, manager, DEFAULT_NAME) else DEFAULT_NAME


def _is_taken(setup: Setup, manager: Manager, name: str) -> bool:
    return any((each.manager, each.name) == (manager.name, name) for each in setup.services.others)


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?", text):
        raise ValueError(f"{quoted(text)} is not up to 64 lowercase letters, digits, . and -")
    return text


def _user(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}", text):
        raise ValueError(f"{quoted(text)} is not a user's name or uid")
    return text
