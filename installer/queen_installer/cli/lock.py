from __future__ import annotations

import click

from queen_app.settings import APP_DIR, VERSION
from queen_app.version import resolve
from queen_installer import __version__, preload
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, Verbatim, fail, progress, report, warn
from queen_installer.disk.files import refusal
from queen_installer.gate.decide import Gate
from queen_installer.locking.check import check_committed
from queen_installer.locking.lockfile import write_lock
from queen_installer.supply import config
from queen_manifests.errors import QueenError

_USES = (APP_DIR, VERSION, *config.RELEASE)
_NOT_CHECKED = "This check does not download the engine. Each install verifies the engine itself."


@subcommand("lock")
@click.option(
    "--check",
    is_flag=True,
    help="Offline: exit 1 unless the lock and bin/queen are genuine and current.",
)
@options.setting_options(*_USES)
@options.target_option("Repeat for each target. Default: the lock's, or all.", multiple=True)
@options.json_option
def command(check: bool, targets: tuple[str, ...], as_json: bool, **given: str | None) -> None:
    """Verify the app's engine once, and write queen-supervisor.lock.

    Commit the file. Installs then need only the archive, and only that engine will start.

    \b
    Example:
      queen lock
      queen lock --check
    """
    changed, program = False, None
    if check:
        offline = (*config.SOURCE, config.TUF_URL, *config.NETWORK)
        options.refuse_with("--check", given, offline, {"--target": targets})
        try:
            (gate := Gate(given, preload.code_trust_and_bin_queen)).for_release()
            settings = gate.caller  # The app's files can only add to it, whoever wrote them.
            checked, program = check_committed(settings, warn)
        except OSError as error:
            fail(refusal(error, f"cannot read {error.filename}"), as_json, CHECK_FAILED)
        except QueenError as error:
            fail(error, as_json, CHECK_FAILED)
    else:
        settings = options.through_the_gate(given, _USES)
        checked, changed = write_lock(settings, progress, warn, options.chosen_targets(targets))
        try:
            resolve(settings)
        except QueenError as error:
            warn(f"installs and starts will stop until you fix this: {error}")
    lock = checked.lock
    lines = [
        f"{'Locked' if changed else 'The lock is current:'} queen-supervisor {lock.version} "
        f"for {', '.join(sorted(lock.targets))}.",
        checked.verdict,
        *([f"bin/queen is exactly what version {__version__} writes."] if program else []),
        *([_NOT_CHECKED] if check else []),
        Verbatim(settings.app.lock),
    ]
    document = {
        "changed": changed,
        "lock": settings.app.lock,
        "schema_version": 1,
        "version": lock.version,
        "manifest_sha256": lock.manifest_sha256,
        "signer": checked.signer,
        "trust_root": checked.signature and checked.signature.trust_root,
        "program": program,
        "targets": {name: digests._asdict() for name, digests in lock.targets.items()},
        "binaries_checked": not check,
    }
    report(as_json, document, lines)
