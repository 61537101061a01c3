from __future__ import annotations

import os

from queen_app.settings import APP_DIR, VERSION
from queen_installer.bin_queen import archive, layout, place
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import Verbatim, progress, report, warn
from queen_installer.locking.lockfile import write_lock
from queen_installer.supply import config

_USES = (APP_DIR, VERSION, *config.RELEASE)
_NEXT_STEPS = """
Commit these files:
  git add queen-supervisor.lock bin/queen bin/.gitattributes

Go on with the manual's page for the way you deploy, such as
docs/deploy-forge.md. Wherever bin/queen runs, it needs Python 3.10 or newer."""


@subcommand("init")
@options.setting_options(*_USES)
@options.target_option("Repeat for each target. Default: the lock's, or all.", multiple=True)
@options.json_option
def command(targets: tuple[str, ...], as_json: bool, **given: str | None) -> None:
    """Write the lock and bin/queen, so that hosts need only Python.

    Commit both, with bin/.gitattributes. Run it again after you update the PHP client or this tool.

    \b
    Example:
      queen init
    """
    # Whatever could stop bin/queen is found before the lock changes.
    members = archive.members()  # Before the gate, as only root may be able to read them.
    settings = options.through_the_gate(given, _USES)
    app = settings.app
    place.require_free(app.path)
    content = layout.pack(archive.HEAD, members)
    checked, lock_changed = write_lock(settings, progress, warn, options.chosen_targets(targets))
    program_changed, attributes_changed = place.write(app.path, content)

    document = {
        "changed": lock_changed or program_changed or attributes_changed,
        "version": checked.lock.version,
        "signer": checked.signer,
        "trust_root": checked.signature and checked.signature.trust_root,
        "lock": app.lock,
        "program": os.path.join(app.path, place.PATH),
    }
    lines = [
        f"{_verb(lock_changed)} queen-supervisor.lock, for engine {checked.lock.version}.",
        checked.verdict,
        f"{_verb(program_changed)} {place.PATH} ({len(content) // 1000} kB).",
        f"{_verb(attributes_changed)} {place.ATTRIBUTES}, which stops git from altering it.",
        *map(Verbatim, _NEXT_STEPS.split("\n")),
    ]
    report(as_json, document, lines)


def _verb(changed: bool) -> str:
    return "Wrote" if changed else "Already have"
