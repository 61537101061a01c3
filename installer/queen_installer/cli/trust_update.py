from __future__ import annotations

import os

import click

from queen_host.files import sha256
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import Verbatim, report, warn
from queen_installer.disk.output import write_file
from queen_installer.gate.decide import Gate
from queen_installer.supply import config
from queen_installer.trust.verifiers import loading_verifier


@subcommand("trust-update")
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False),
    help="Write it only to this file, to carry across an air gap.",
)
@options.setting_options(config.TUF_URL, config.TUF_ROOT, *config.NETWORK)
@options.json_option
def command(output: str | None, as_json: bool, **given: str | None) -> None:
    """Refresh Sigstore's trust root through TUF.

    \b
    Example:
      queen trust-update
      queen trust-update --output trusted_root.json
    """
    # It loads tuf and sigstore, which `queen --help` should not wait for.
    with loading_verifier():
        from queen_installer.trust_root.refresh import refresh

    settings = Gate(given).settings()
    choice = config.tuf_choice(settings)
    fresh = refresh(choice, config.network(settings, warn), config.lock_seconds(settings))
    if output:
        path, changed = os.path.abspath(output), write_file(output, fresh.root.data)
    else:
        path, changed = fresh.keep(choice)
    document = {
        "changed": changed,
        "trusted_root": path,
        "sha256": sha256(fresh.root.data),
        "tuf_root_version": fresh.state.root_version,
    }
    said = f"The trust root {'was updated' if changed else 'is current'}."
    report(as_json, document, [said, Verbatim(path)])
