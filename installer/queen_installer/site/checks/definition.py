"""The service: that we know it, may act for it, and that its definition is sound."""

from __future__ import annotations

import os

from queen_installer.gate import hints
from queen_installer.site import exposure, releases
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.managers.interface import Objection, Opened, Service
from queen_installer.site.managers.text import UNKNOWN
from queen_installer.site.model import Site
from queen_installer.system.paths import ROOT, trail
from queen_installer.system.users import names_of
from queen_manifests.errors import SettingsError


def check_it_is_known(it: Inspection) -> None:
    """Without this, a definition that we cannot read would pass for no service at all."""
    for reason in it.site.services.unknowns:
        if it.site.service or it.is_forced:
            it.findings.not_proved(f"the app may have another service: {reason}")
        else:
            it.findings.problem(
                "service.unknown",
                f"cannot tell whether the app has a service: {reason}",
                "Fix that, or run this as root. If the app surely has none, give its new service "
                "a name with `queen service` --name.",
            )


def check_access(it: Inspection) -> None:
    site, service = it.site, it.site.service
    name = site.user.name
    if site.user_name is None:
        message = (
            "root runs none of the app's PHP, because nothing says which user runs the workers"
        )
        fix = "Run this as that user. Doctor and `queen service` also take --user."
        it.findings.problem("state.denied", message, fix)
        return
    if service and site.strangers:
        message = (
            f"root will not run what {service.files[0]} names as {name}, because "
            f"{names_of(site.strangers)} could have chosen it"
        )
        fix = (
            "Let only root change that file, and the programs, PATH folders and environment files "
            "that it names. If it is not this app's service, stop it."
        )
        it.findings.problem("unit.foreign", message, fix)
        return
    if not it.can_act:
        message = f"the workers run as {name}, and only that user or root can check what they see"
        fix = f"Run `{hints.again_as(site.user.uid, site.caller)}`."
        fix += " If sudo refuses, add the sudoers rule of the manual's page on Deployer."
        it.findings.problem("state.denied", message, fix)
        return
    it.findings.app = site.release
    is_overruled = service and site.is_installed and not site.options.user
    if service and is_overruled and service.uid not in (None, site.user.uid):
        message = (
            f"root will not run the app as the user named in {service.files[0]}, because "
            "that file can be edited without root, or does not name this app"
        )
        fix = "Run this as the workers' user."
        it.findings.problem("unit.foreign", message, fix)
    if site.user.uid in ROOT:
        fix = "Give the service another user with --user, and a new state directory."
        it.findings.note("jobs run as root, and so can change anything on this host", fix)
    it.findings.ok(f"looking at {site.release} as {name}")


def check_rules(it: Inspection) -> None:
    site, findings, timing = it.site, it.findings, it.timing
    for service in site.services.ours:
        objections = list(service.objections(timing))
        if service.command.leaves_a_shell:
            message = "its command is a shell, which gets SIGTERM instead of the master"
            fix = f"In {service.files[0]}, start the launcher directly, or with exec and no pipe."
            objections.append(Objection("unit.signal_mode", message, fix))
        app, folder = service.command.app, service.command.directory
        if site.is_installed or os.path.isdir(app or folder or ""):
            objections += service.objections_on_this_host(timing)
            if folder and UNKNOWN not in folder and not os.path.isdir(folder):
                message = f"its working directory {folder} does not exist"
                objections.append(Objection("unit.directory", message, _rewrite(it)))
        else:
            findings.not_proved(f"the app that {service.name} names is not on this host")
        for objection in objections:
            _report(it, service, objection)
        unknowns = list(service.unknowns())
        if timing.shutdown_grace is None:
            unknowns.append("its stop timeout was not checked. Pass the app's --shutdown-grace")
        for unknown in unknowns:
            findings.not_proved(f"{service.name}: {unknown}")
        if not unknowns:
            findings.ok(
                f"{service.name} always restarts the master, and lets jobs finish at a stop"
            )


def check_paths(it: Inspection) -> None:
    """Object to a path that someone could turn against root, or against the workers' user."""
    site, service = it.site, it.site.service
    if not (service and site.is_here and site.user_name):
        return
    for path in filter(None, (service.command.app, service.command.php)):
        if "/" in path and (others := exposure.third_users(site, path, is_run=path == site.php)):
            message = f"it uses {path}, which {names_of(others)} could replace"
            fix = "Let only root and the app's own users write it and the folders above it."
            _report(it, service, Objection("unit.exposed", message, fix))
    for each in service.opened_by_root():
        if objection := _exposed(site, service, each):
            _report(it, service, objection)


def _exposed(site: Site, service: Service, opened: Opened) -> Objection | None:
    way, remedy = trail(opened.path), f"Run `{service.install_command}`, which gives it a safe log."
    if others := exposure.against_root(opened.path):
        message = (
            f"root opens {opened.path} for it, which {names_of(others)} could point at any file"
        )
        # A panel such as Forge keeps the log of a pasted program in its user's home.
        is_sites = (
            releases.site_folder(site.release) in way.entries or site.app.storage in way.entries
        )
        is_panels = (
            opened.key == "stdout_logfile" and site.user.home in way.entries and not is_sites
        )
        move = f"Remove {opened.key} from {opened.file}, or name a folder that only root can write."
        is_ours_to_mend = opened.is_log and opened.file == service.files[0]
        return Objection(
            None if is_panels else "unit.exposed", message, remedy if is_ours_to_mend else move
        )
    if opened.is_log and way.is_public:
        message = f"every user can read {opened.path}, where Laravel may print a value from .env"
        return Objection(
            None,
            message,
            f"Remove {opened.key} from {opened.file}, and run `{service.install_command}`.",
        )
    return None


def check_it_starts_this_release(it: Inspection) -> None:
    """Not that it is live yet, only that a deploy can make it so."""
    if (pinned := _pinned_path(it)) and os.path.realpath(pinned) != it.site.release:
        _report_pinned(it, pinned)


def check_it_follows_deploys(it: Inspection) -> None:
    if pinned := _pinned_path(it):
        try:
            has_link = releases.live_link(it.site.link) is not None
        except SettingsError:  # It is one release of several, and --install will ask for the link.
            has_link = True
        if has_link:
            _report_pinned(it, pinned)


def check_it_comes_back(it: Inspection) -> None:
    service = it.site.service if it.site.is_installed and not it.is_forced else None
    if service and not it.findings.has_problem("unit") and (reason := service.why_no_next_master()):
        _report(it, service, reason)


def _pinned_path(it: Inspection) -> str | None:
    """Return the definition's path to the app, if no symlink that a deploy switches is in it."""
    path = it.site.service.command.app if it.site.service else None
    is_here = path and (it.site.is_installed or os.path.isdir(path))
    return path if path and is_here and not releases.live_link(path) else None


def _report_pinned(it: Inspection, path: str) -> None:
    message = f"the service always starts {path}, so a deploy will not change what it runs"
    it.findings.problem("unit.release", message, _rewrite(it))


def _report(it: Inspection, service: Service, objection: Objection) -> None:
    code, message, fix = objection
    if code:
        it.findings.problem(code, f"{service.name}: {message}", fix)
    else:
        it.findings.note(f"{service.name}: {message}", fix)


def _rewrite(it: Inspection) -> str:
    return f"Run `{it.install_command}` in {it.site.release}."
