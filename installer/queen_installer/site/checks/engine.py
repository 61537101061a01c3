"""The chain from a signature, pin or lock to the engine on disk."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app import version as versions
from queen_app.agreement import require_agreement_with_composer
from queen_app.settings import INSTALL_PATH, Settings
from queen_host.target import host_target
from queen_installer.audit.chain import prove
from queen_installer.gate import hints
from queen_installer.site import probe
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.checks.launchers import require_in_reach
from queen_installer.site.model import Site
from queen_installer.supply import config
from queen_installer.system.origin import BIN_QUEEN
from queen_installer.vendoring import vendor
from queen_manifests.errors import FileSystemError, QueenError, Unreadable, VersionConflict
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.wanted import Wanted


def check_host(it: Inspection) -> None:
    it.findings.ok(f"this host runs the {host_target().name} engine")


def check_version(it: Inspection) -> None:
    wanted = versions.resolve(settings := _auditors_settings(it.site))
    require_agreement_with_composer(settings, wanted)
    it.findings.ok(f"engine {wanted.version}, from {wanted.origin}")


def check_engine(it: Inspection) -> None:
    site, settings = it.site, _auditors_settings(it.site)
    if not (wanted := _wanted(settings)):
        return
    launcher = site.launcher or site.app.service_launcher
    owners = vendor.start_of(launcher, site.app, site.environ).owners(site.user.uid, launcher)
    try:
        proof = prove(settings, wanted, host_target(), owners)
    except FileSystemError as error:
        if (
            it.can_act
            and isinstance(error, Unreadable)
            and os.path.isdir(tree := settings.trees()[0])
        ):
            require_in_reach(site, f"{tree}/{wanted.version}/{host_target().name}/{BINARY_NAME}")
        is_inside = os.path.realpath(settings.trees()[0]).startswith(f"{site.release}/")
        if site.caller.given(INSTALL_PATH) or is_inside:
            raise
        # The app's files have chosen that folder, so root is given no command for it.
        hint = hints.from_the_app(error.hint) or "Check the app's install path."
        raise FileSystemError(error.code, error.message, hint) from None
    if it.can_act:
        require_in_reach(site, proof.binary)
    if signature := proof.release.signature:
        it.findings.ok(f"{proof.binary} is from the release signed by {signature}")
    elif doubt := proof.first_link:
        message = f"{proof.binary} matches its manifest, but who signed that is not verified"
        it.findings.not_proved(f"{message}: {doubt.message}", doubt.hint)
    else:
        it.findings.ok(f"{proof.binary} is the engine that the {proof.trusted_by} names")
        if wanted.lock and wanted.lock.signer and not BIN_QUEEN:  # It trusts the lock.
            it.findings.not_proved(f"the lock's signer was not verified: {proof.signer_not_proved}")


def _auditors_settings(site: Site) -> Settings:
    """How to check a signature is for the caller to say. The launcher checks none."""
    names = (setting.variable for setting in (*config.SIGNER, config.TUF_ROOT))
    signer = {name: os.environ.get(name, "") for name in names}
    return probe.as_found(
        site.release, signer | site.environ, site.caller.options, site.app.beliefs
    )


def _wanted(settings: Settings) -> Wanted | None:
    """A lock that is behind should not hide what is wrong with the engine that it names."""
    with suppress(QueenError):  # The check of the version has named it.
        try:
            return versions.resolve(settings)
        except VersionConflict:
            if lock := versions.read_lock(settings.app):
                choice = lock.version, settings.app.lock
                return versions.wanted_as(settings.app, choice, lock, settings.pins())
    return None
