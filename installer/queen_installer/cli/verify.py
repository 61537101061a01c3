from __future__ import annotations

import os
import sys
import time

import click

from queen_app.settings import STATE_DIR, TRUSTED_OWNER, Settings
from queen_app.version import resolve, wanted_as
from queen_installer import __version__, preload
from queen_installer.audit.callers import CallersSigner, require_callers_trust
from queen_installer.audit.chain import Proof, prove
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, describe, report, say, show_error
from queen_installer.gate.decide import Gate
from queen_installer.image import export, sbom
from queen_installer.master.running import Running, hash_running
from queen_installer.site import probe
from queen_installer.supply import config
from queen_installer.supply.validate import validated
from queen_installer.system.reporter import SILENT
from queen_manifests.errors import CheckFailed, NoVersion, QueenError

_USES = (*config.APP, *config.SOURCE, *config.TRUST)


@subcommand("verify")
@click.option("--running", is_flag=True, help="Also exit 1 unless the live master is that engine.")
@click.option("--sbom", "as_sbom", is_flag=True, help="Print the result as a CycloneDX SBOM.")
@options.setting_options(*_USES, STATE_DIR)
@options.target_option("Verify the installation for another target.")
@options.json_option
def command(
    target: str | None, running: bool, as_sbom: bool, as_json: bool, **given: str | None
) -> None:
    """Verify offline that the installed engine is the one that was signed.

    \b
    Example:
      queen verify --running
    """
    urls = [each for each in config.SOURCE if "://" in (given[each.name] or "")]
    options.refuse_with("a URL, because verify makes no request", given, urls)
    if as_sbom:
        options.refuse_with("--sbom", given, (), {"--running": running, "--json": as_json})
    if not running:
        options.refuse_with("a check of the disk alone; add --running", given, (STATE_DIR,))
    gate = Gate(given, preload.code_and_trust)
    master = _running(gate) if running else None
    settings = validated(CallersSigner(gate.for_release(gate.named_tree)), (*_USES, TRUSTED_OWNER))
    proof, is_export = _prove(settings, target)
    require_callers_trust(proof, settings)
    if as_sbom:
        click.echo(sbom.render(proof), nl=False)
        return
    evidence = _evidence(proof)
    lines = ["The engine on disk is the one in the trusted release."]
    if is_export:
        lines.append("The export's launcher and SBOM are those of that engine.")
    evidence |= {
        # What the lock says, which only `signer` proves.
        "locked_signer": proof.release.lock and proof.release.lock.signer,
        "owner_uid": proof.owner_uid,
        "host": os.uname().nodename,
        "verified_at": _utc(time.time()),
        "installer_version": __version__,
    }
    if isinstance(master, QueenError):
        raise master
    if master:
        found = master.sha256_to_match(proof.binary)
        needs_restart = found != proof.binary_sha256
        evidence["running"] = {
            "pid": master.pid,
            "instance_id": master.instance_id,
            "binary_sha256": found,
            "needs_restart": needs_restart,
        }
        if needs_restart:
            error = CheckFailed(
                "check.needs_restart",
                f"the master (PID {master.pid}) runs another engine, with SHA-256 "
                f"{found}, and needs a restart",
                "Run `queen supervisor restart`.",
            )
            _report(as_json, proof, evidence | {"error": describe(error)}, lines)
            show_error(error)
            sys.exit(CHECK_FAILED)
        lines.append(f"The live master (PID {master.pid}) runs that engine.")
    _report(as_json, proof, evidence, lines)


def _running(gate: Gate) -> Running | QueenError:
    """Look at the master as its own user. A fault of the engine on disk is to be told first."""
    try:
        path, owner = probe.locate_with_owner(gate)
        master = probe.master_of(gate.caller, path)
        return gate.run_as(owner, lambda _: hash_running(master), Running.parse, SILENT)
    except QueenError as error:
        return error


def _prove(settings: Settings, target: str | None) -> tuple[Proof, bool]:
    """Also say if it is an export, which holds one engine and so needs no app and no target."""
    path = settings.install_path()
    version, exported_for = export.exported(path) or (None, None)
    try:
        wanted = resolve(settings)
    except NoVersion:
        if version is None:
            raise
        wanted = wanted_as(settings.app, (version, f"the export in {path}"), None, settings.pins())
    platform = exported_for if exported_for and not target else options.chosen_target(target)
    proof = prove(settings, wanted, platform).required()
    return proof, proof.binary.startswith(f"{path}/") and export.require_intact(path, proof)


def _evidence(proof: Proof) -> dict[str, object]:
    release, signature = proof.release, proof.release.signature
    log_entry: dict[str, object] | None = None
    if signature and (entry := signature.log_entry):
        log_entry = entry._asdict()
        if entry.integrated_time:
            log_entry["integrated_time"] = _utc(entry.integrated_time)
    return {
        "version": release.manifest.version,
        "target": proof.artifact.target,
        "trusted_by": proof.trusted_by,
        "signer": signature and signature.signer,
        "trust_root": signature and signature.trust_root,
        "signer_not_proved": proof.signer_not_proved,
        "log_entry": log_entry,
        "source_commit": release.manifest.source_commit,
        "certificate_commit": signature and signature.certificate_commit,
        "manifest_sha256": release.sha256,
        "archive_sha256": proof.artifact.sha256,
        "binary_sha256": proof.binary_sha256,
        "binary": proof.binary,
    }


def _utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _report(as_json: bool, proof: Proof, evidence: dict[str, object], lines: list[str]) -> None:
    release, signature = proof.release, proof.release.signature
    entry = signature.log_entry if signature else None
    when = f", at {_utc(entry.integrated_time)}" if entry and entry.integrated_time else ""
    commit = signature.certificate_commit if signature else None
    certified = f", {commit} in the certificate" if commit else ""
    rows = {
        "version": f"{release.manifest.version} for {proof.artifact.platform}",
        "trusted by": proof.trusted_by,
        "signer": signature.signer if signature else f"not proved: {proof.signer_not_proved}",
        "trust root": signature and signature.trust_root,
        "log entry": entry and f"number {entry.log_index} in the transparency log{when}",
        "commit": f"{release.manifest.source_commit} in the manifest{certified}",
        "manifest": release.sha256,
        "archive": proof.artifact.sha256,
        "engine": proof.binary_sha256,
        "path": proof.binary,
    }
    for label, value in () if as_json else rows.items():
        if value:
            say(f"{label}:".ljust(12), str(value))
    report(as_json, evidence, lines)
