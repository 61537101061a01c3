from __future__ import annotations

import sys
import time

import click

from queen_app.settings import STATE_DIR
from queen_app.version import resolve
from queen_installer import config
from queen_installer.audit.verify import Proof, verify
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, describe, report, show_error, table
from queen_installer.master.running import compare_running
from queen_installer.master.state import state_path
from queen_installer.trust.policy import Policy
from queen_manifests.errors import CheckFailed


@subcommand("verify")
@options.setting_options(*config.APP, *config.RELEASE, STATE_DIR)
@options.target_option("Verify the installation for another platform.")
@click.option("--running", is_flag=True, help="Also exit 1 unless the live master is that binary.")
@options.json_option
def command(target: str | None, running: bool, as_json: bool, **given: str | None) -> None:
    """Prove offline that the installed engine descends from the trusted release.

    \b
    Example:
      queen verify --running
    """
    settings = options.settings_from(given)
    policy = config.policy(settings, resolve(settings)).for_audit()
    proof = verify(settings, policy, options.chosen_target(target))
    evidence = _evidence(proof, policy)
    rows = [(f"{key.replace('_', ' ')}:", _text(value)) for key, value in evidence.items() if value]
    lines = [*table(rows), "The binary on disk is the one in the trusted release."]
    evidence["owner_uid"] = proof.owner_uid
    if running:
        master = compare_running(state_path(settings), proof.binary, proof.binary_sha256)
        evidence["running"] = master._asdict()
        if master.needs_restart:
            error = CheckFailed(
                "check.needs_restart",
                f"the master (PID {master.pid}) runs other bytes, with SHA-256 "
                f"{master.binary_sha256}, and needs a restart",
                "Run `queen supervisor terminate --wait`, and the service manager starts this one.",
            )
            report(as_json, evidence | {"error": describe(error)}, lines)
            show_error(error)
            sys.exit(CHECK_FAILED)
        lines.append(f"The live master (PID {master.pid}) runs that binary.")
    report(as_json, evidence, lines)


def _evidence(proof: Proof, policy: Policy) -> dict[str, object]:
    release, signature = proof.release, proof.release.signature
    log_entry: dict[str, object] | None = None
    if signature and (entry := signature.log_entry):
        log_entry = entry._asdict()
        if entry.integrated_time:
            when = time.gmtime(entry.integrated_time)
            log_entry["integrated_time"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", when)
    return {
        "version": release.manifest.version,
        "target": proof.artifact.target,
        "trusted_by": policy.trusted_by,
        "signer": signature and signature.signer,
        # Checked by whoever wrote the lock, not now.
        "locked_signer": release.lock and release.lock.signer,
        "log_entry": log_entry,
        "source_commit": release.manifest.source_commit,
        "certificate_commit": signature and signature.certificate_commit,
        "manifest_sha256": release.sha256,
        "archive_sha256": proof.artifact.sha256,
        "binary_sha256": proof.binary_sha256,
        "binary": proof.binary,
    }


def _text(value: object) -> str:
    if type(value) is dict:
        return ", ".join(f"{key} {part}" for key, part in value.items() if part is not None)
    return str(value)
