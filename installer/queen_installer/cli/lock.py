from __future__ import annotations

import click

from queen_app.settings import APP_DIR, VERSION
from queen_app.version import resolve
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, fail, progress, report, warn
from queen_installer.portable.lockfile import check_lock, write_lock
from queen_installer.supply import config
from queen_manifests.errors import QueenError

_USES = (APP_DIR, VERSION, *config.RELEASE)
_NOT_CHECKED = "No engine was read. Each install checks the engine itself."


@subcommand("lock")
@click.option(
    "--check", is_flag=True, help="Offline: exit 1 unless the lock is signed and current."
)
@options.setting_options(*_USES)
@options.target_option("A target to lock. Repeatable. Default: all.", multiple=True)
@options.json_option
def command(check: bool, targets: tuple[str, ...], as_json: bool, **given: str | None) -> None:
    """Verify the app's engine once, and write queen-supervisor.lock.

    Commit the file. Installs then need only the archive, and the launcher holds the engine to it.

    \b
    Example:
      queen lock
      queen lock --check
    """
    if check:
        offline = (*config.SOURCE, config.TUF_URL, *config.NETWORK)
        options.refuse_with("--check", given, offline, {"--target": targets})
        settings = options.settings_from(given, any_dotenv=True)
        try:
            checked, changed = check_lock(settings), False
        except QueenError as error:
            fail(error, as_json, CHECK_FAILED)
    else:
        with options.following_the_app(given, _USES) as settings:
            checked, changed = write_lock(settings, progress, warn, options.chosen_targets(targets))
            try:
                resolve(settings)
            except QueenError as error:
                warn(f"installs and starts will stop until this is settled: {error}")
    lock = checked.lock
    lines = [
        f"{'Locked' if changed else 'The lock is current:'} queen-supervisor {lock.version} "
        f"for {', '.join(sorted(lock.targets))}.",
        f"It was signed by {checked.signer}."
        if checked.signer
        else f"It matches the pin of {' and '.join(checked.pins)}. No signer was proved.",
        *([_NOT_CHECKED] if check else []),
        settings.app.lock,
    ]
    document = {
        "changed": changed,
        "lock": settings.app.lock,
        "schema_version": 1,
        "version": lock.version,
        "manifest_sha256": lock.manifest_sha256,
        "signer": checked.signer,
        "targets": {name: vars(digests) for name, digests in lock.targets.items()},
        "binaries_checked": not check,
    }
    report(as_json, document, lines)
