from __future__ import annotations

import click

from queen_app.settings import APP_DIR, VERSION
from queen_app.version import resolve
from queen_installer import config
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, fail, progress, report, warn
from queen_installer.lockfile import check_lock, write_lock
from queen_manifests.errors import QueenError


@subcommand("lock")
@options.setting_options(APP_DIR, VERSION, *config.RELEASE)
@click.option("--check", is_flag=True, help="Offline: exit 1 if the lock is missing or behind.")
@options.json_option
def command(check: bool, as_json: bool, **given: str | None) -> None:
    """Verify a release once and write queen-supervisor.lock.

    Commit the file. Installs then need no signature, and the launcher holds the binary to it.

    \b
    Example:
      queen lock
      queen lock --check
    """
    settings = options.settings_from(given, any_dotenv=check)
    if check:
        try:
            lock, changed = check_lock(settings), False
        except QueenError as error:
            fail(error, as_json, CHECK_FAILED)
    else:
        lock, changed = write_lock(settings, progress, warn)
        try:
            resolve(settings)
        except QueenError as error:
            warn(f"installs and starts will stop until this is settled: {error}")
    path = settings.app.lock
    lines = [
        f"{'Locked' if changed else 'The lock is current:'} queen-supervisor {lock.version} "
        f"for {', '.join(sorted(lock.targets))}.",
        f"Signer: {lock.signer or 'none checked, as a pin was given'}",
        path,
    ]
    report(as_json, {"changed": changed, "lock": path, **lock.document()}, lines)
