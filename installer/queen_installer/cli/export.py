from __future__ import annotations

import os
from functools import partial

import click

from queen_app.settings import APP_DIR, INSTALL_PATH, VERSION
from queen_installer.audit.chain import prove_engine
from queen_installer.cli import options
from queen_installer.cli.command import Rare, subcommand
from queen_installer.cli.output import Verbatim, progress, report, warn
from queen_installer.image import sbom
from queen_installer.image.export import export
from queen_installer.install.in_app import job_for, own_tree
from queen_installer.supply import config
from queen_manifests.receipt import BINARY_NAME

_USES = (APP_DIR, VERSION, *config.RELEASE, config.CACHE_DIR)


@subcommand("export")
@click.argument("folder", metavar="DIR", type=click.Path(readable=False))
@click.option("--target", metavar="OS-ARCH", help="Such as linux/amd64. Default: this host's.")
@click.option("--locked", is_flag=True, help="Fail unless the app has a queen-supervisor.lock.")
@options.setting_options(*_USES)
@click.option("--force", is_flag=True, help="Export again even if nothing has changed.")
@click.option("--no-cache", cls=Rare, is_flag=True, help="Do not use the download cache.")
@options.json_option
def command(
    folder: str,
    target: str | None,
    locked: bool,
    force: bool,
    no_cache: bool,
    as_json: bool,
    **given: str | None,
) -> None:
    """Write the engine, a launcher and an SBOM to DIR, for an image or a buildpack.

    The folder can be copied anywhere. Its launcher needs PHP with pcntl and posix, and no Python.

    \b
    Example:
      queen export build/queen-supervisor --locked --target linux/amd64
    """
    if no_cache:
        options.refuse_with("--no-cache", given, (config.CACHE_DIR,))
    path, platform = os.path.abspath(folder), options.chosen_target(target)
    given[INSTALL_PATH.name] = path
    settings = options.through_the_gate(given, _USES, path)
    job = job_for(settings, platform, own_tree, progress, warn, locked=locked, no_cache=no_cache)
    supply, wanted = job.supply, job.supply.policy.wanted
    proof, changed = export(job, partial(prove_engine, settings, wanted, platform), force=force)

    signature, trusted_by = proof.release.signature, supply.policy.trusted_by
    document = {
        "changed": changed,
        "version": wanted.version,
        "target": platform.triple,
        "platform": platform.name,
        "trusted_by": trusted_by,
        "signer": signature and signature.signer,
        "trust_root": proof.release.trust_root,
        "manifest_sha256": proof.release.sha256,
        "binary_sha256": proof.binary_sha256,
        "binary": proof.binary,
        "launcher": f"{path}/{BINARY_NAME}",
        "sbom": f"{path}/{sbom.NAME}",
    }
    lines = [
        f"{'Exported' if changed else 'Already have'} queen-supervisor {wanted.version} "
        f"for {platform.name}, trusted by {trusted_by}.",
        f"It was signed by {signature}."
        if signature
        else "That is all the proof that an export needs. "
        f"The SBOM names no signer, because {proof.signer_not_proved}.",
        Verbatim(f"Launcher: {document['launcher']}"),
        Verbatim(f"SBOM: {document['sbom']}"),
    ]
    report(as_json, document, lines)
