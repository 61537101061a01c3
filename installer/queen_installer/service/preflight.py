"""Prove that a planned service would start, and would harm nothing that is there."""

from __future__ import annotations

import os
from importlib.util import find_spec

from queen_app.app import App
from queen_app.settings import STATE_DIR
from queen_installer.master import directory
from queen_installer.service import installed, site, site_state
from queen_installer.service.plan import Plan
from queen_installer.service.unit import Manager, Unit
from queen_installer.system.users import User
from queen_installer.vendoring import vendor
from queen_manifests.errors import CheckFailed, SettingsError


def install_command(release: App) -> str:
    """`bin/queen` cannot install with no lock. The launcher alone starts an engine in storage."""
    can_install = os.path.lexists(release.lock) or find_spec("sigstore") is not None
    words = ["supervisor-install" if can_install else "vendor", "--app-dir", release.path]
    return site_state.as_user(release.owner, ["queen", *words])


def releases_without_launcher(app: App) -> list[App]:
    """After a rollback to one of these, the service would have nothing to start."""
    others = site.other_releases(app)
    return [other for other in others if vendor.occupant(other.service_launcher) != "ours"]


def require_state(path: str, app: App, user: User, *, will_be_made: bool = False) -> None:
    if refusal := state_refusal(path, app, user, will_be_made=will_be_made):
        raise refusal
    for other in site_state.sharers(path, app):
        raise shared_state(path, other, app)


def state_refusal(path: str, app: App, user: User, *, will_be_made: bool) -> CheckFailed | None:
    faults = directory.faults(path, user)
    if will_be_made and not os.path.lexists(path):
        faults = [fault for fault in faults if not fault.command]
    return directory.refusal(faults, path, user, directory.spare_directory(app)) if faults else None


def shared_state(path: str, other: Unit, app: App) -> CheckFailed:
    return CheckFailed(
        "state.other_app",
        f"{path} is also the state directory of {other.name}, which runs {other.app}",
        f"Each app needs its own. Remove {STATE_DIR.variable} from {app.env_file}, and run "
        f"`sudo queen service {other.manager} --install`, which makes one.",
    )


def require_own_name(plan: Plan, manager: Manager) -> None:
    """An app has one service, and a name has one app."""
    if not plan.existing and installed.is_taken(manager, plan.name):
        message = f"{manager} has a service named {plan.name} already, and it is not this app's"
        raise SettingsError("service.taken", message, "Leave --name out, or choose another name.")
    for other in installed.find_services(plan.settings.app):
        if (other.manager, other.name) != (manager, plan.name):
            raise SettingsError(
                "service.taken",
                f"this app has a service already: {other.name}, in {other.file}",
                "Keep that one, or remove it first with "
                f"`sudo queen service {other.manager} --uninstall --name {other.name}`.",
            )
