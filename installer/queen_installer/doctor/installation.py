"""The chain from a signature, pin or lock to the engine on disk."""

from __future__ import annotations

import os
from contextlib import suppress

from queen_app import version as versions
from queen_app.agreement import require_agreement_with_composer
from queen_app.settings import Settings
from queen_host.target import host_target
from queen_installer.audit.chain import prove
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.subject import Subject
from queen_installer.portable import lockfile
from queen_installer.supply import config
from queen_installer.system.users import acting_as
from queen_manifests.errors import NoVerifier, QueenError, UnknownRoot, VersionConflict, WrongSigner
from queen_manifests.wanted import Wanted

_BY = {
    "lock": "the lock",
    "pin": "the pin",
    "key": "a signature by that key",
    "sigstore": "its signature",
}


def check_version(findings: Findings, settings: Settings) -> None:
    with findings.checking("host"):
        findings.ok("host", f"this host runs the {host_target().name} engine")
    with findings.checking("version"):
        wanted = versions.resolve(settings)
        require_agreement_with_composer(settings, wanted)
        findings.ok("version", f"engine {wanted.version}, from {wanted.origin}")


def check_lock(findings: Findings, settings: Settings) -> None:
    if findings.has_problem("version"):
        return
    with findings.checking("lock"):
        path, lock = settings.app.lock, versions.read_lock(settings.app)
        if lock is None:
            findings.skipped("lock", "the app has no lock. `queen lock` writes one")
        elif lock.manifest is None:
            message = f"{path} does not carry the signed manifest"
            findings.not_proved("lock", message, "Run `queen lock` and commit the lock.")
        elif lock.signer is None and not settings.pins():
            fix = "Give that pin with --manifest-sha256."
            findings.not_proved("lock", f"{path} was made by a pin, and has no signature", fix)
        else:
            _check_proof(findings, settings)


def _check_proof(findings: Findings, settings: Settings) -> None:
    wanted = versions.resolve(settings)
    policy = config.policy(settings, wanted)
    try:
        checked = lockfile.check_lock(settings)
    except (NoVerifier, UnknownRoot, WrongSigner) as error:
        # A lock that names a signer whom nobody here named is neither proved nor false.
        is_expected = policy.is_named or (wanted.lock and wanted.lock.signer == policy.signer)
        if isinstance(error, WrongSigner) and is_expected:
            raise
        fix = "The full tool's `lock --check` proves it." if isinstance(error, NoVerifier) else None
        message = f"the lock's signer was not checked: {error.message}"
        findings.not_proved("lock", message, fix or error.hint)
    else:
        by = f"was signed by {checked.signer}" if checked.signer else "matches the pin"
        findings.ok("lock", f"the engine release in {settings.app.lock} {by}")


def check_engine(findings: Findings, subject: Subject) -> None:
    settings, user = subject.settings, subject.user
    if not (wanted := _wanted(settings)):
        return
    with findings.checking("engine"):
        proof = prove(settings, wanted, host_target(), settings.trusted_owners(user.uid))
        if subject.can_act:
            with acting_as(user):
                may_run = os.access(proof.binary, os.R_OK | os.X_OK, effective_ids=True)
            if not may_run:
                findings.refused("engine", subject.out_of_reach(proof.binary))
        if error := proof.first_link:
            message = f"{proof.binary} matches its manifest, whose maker is not proved: "
            message += error.message
            findings.not_proved("engine", message, error.hint)
        else:
            findings.ok("engine", f"{proof.binary} is genuine, as {_BY[proof.trusted_by]} proves")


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
