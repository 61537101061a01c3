from __future__ import annotations

import os

import click

from queen_app.settings import APP_DIR, INSTALL_PATH, VERSION
from queen_app.version import require_lock, resolve
from queen_installer import config
from queen_installer.audit.chain import prove
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import progress, report, warn
from queen_installer.disk.tree import Tree
from queen_installer.image import sbom
from queen_installer.image.export import export
from queen_installer.install.job import Job
from queen_installer.obtain import Supply
from queen_manifests.receipt import BINARY_NAME


@subcommand("export")
@click.argument("folder", metavar="DIR", type=click.Path(readable=False))
@options.target_option("The image's platform, such as linux/amd64. Default: this host's.")
@click.option("--locked", is_flag=True, help="Fail unless the app has a queen-supervisor.lock.")
@options.setting_options(APP_DIR, VERSION, *config.RELEASE)
@click.option("--force", is_flag=True, help="Export again even if nothing has changed.")
@options.json_option
def command(
    folder: str, target: str | None, locked: bool, force: bool, as_json: bool, **given: str | None
) -> None:
    """Write the engine, a launcher and an SBOM to DIR, for an image.

    The folder can be copied anywhere. Its launcher needs PHP with pcntl, and no Python.

    \b
    Example:
      queen export build/queen-supervisor --locked --target linux/amd64
    """
    path = os.path.abspath(folder)
    settings = options.settings_from({**given, INSTALL_PATH.name: path})
    wanted = resolve(settings)
    if locked:
        require_lock(settings.app, wanted)
    supply, platform = Supply.of(settings, wanted, progress, warn), options.chosen_target(target)
    job = Job(supply, platform, Tree(settings.install_path(), None), config.lock_seconds(settings))
    proof, changed = export(job, lambda: prove(settings, wanted, platform).required(), force=force)

    signature, trusted_by = proof.release.signature, supply.policy.trusted_by
    document = {
        "changed": changed,
        "version": wanted.version,
        "target": platform.triple,
        "platform": platform.name,
        "trusted_by": trusted_by,
        "signer": signature and signature.signer,
        "manifest_sha256": proof.release.sha256,
        "binary_sha256": proof.binary_sha256,
        "binary": proof.binary,
        "launcher": f"{path}/{BINARY_NAME}",
        "sbom": f"{path}/{sbom.NAME}",
    }
    lines = [
        f"{'Exported' if changed else 'Already have'} queen-supervisor {wanted.version} "
        f"for {platform.name}, trusted by {trusted_by}.",
        f"Signer: {signature.signer if signature else 'not checked, so the SBOM names none'}",
        f"Launcher: {document['launcher']}",
        f"SBOM: {document['sbom']}",
    ]
    report(as_json, document, lines)
