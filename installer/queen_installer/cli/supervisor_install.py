from __future__ import annotations

import click

from queen_app.given import Given
from queen_app.settings import INSTALL_PATH, TRUSTED_OWNER, VERSION, Settings
from queen_host.ownership import shell_word
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import Rare, subcommand
from queen_installer.cli.output import Verbatim, progress, report, warn
from queen_installer.gate.decide import Gate
from queen_installer.install import install
from queen_installer.install.in_app import (
    Launchers,
    job_for,
    own_tree,
    queens_tree,
    write_launchers,
)
from queen_installer.supply import config
from queen_installer.supply.validate import validated
from queen_installer.system.users import User
from queen_manifests.wanted import Wanted

_USES = (*config.APP, *config.RELEASE, config.CACHE_DIR)


@subcommand("supervisor-install")
@click.option("--locked", is_flag=True, help="Fail unless the app has a queen-supervisor.lock.")
@click.option("--force", is_flag=True, help="Download and install again even if nothing changed.")
@click.option("--dry-run", is_flag=True, help="Check the engine's release, but write nothing.")
@options.setting_options(*_USES)
@options.target_option("Install for another target, such as linux-arm64. It is not run.")
@click.option(
    "--owner",
    cls=Rare,
    metavar="USER",
    help="As root, install for Queen's own launcher, which this user runs.",
)
@click.option("--no-launcher", cls=Rare, is_flag=True, help="Leave the launcher as it is.")
@click.option(
    "--no-cache", cls=Rare, is_flag=True, help="Neither read nor fill the download cache."
)
@options.json_option
def command(
    target: str | None,
    owner: str | None,
    locked: bool,
    force: bool,
    dry_run: bool,
    no_launcher: bool,
    no_cache: bool,
    as_json: bool,
    **given: str | None,
) -> None:
    """Install this app's engine, verified, and its launcher.

    Run it after each `composer install`.

    \b
    Example:
      queen supervisor-install
      queen supervisor-install --base-url 'https://mirror.example/v{version}'
    """
    if no_cache:
        options.refuse_with("--no-cache", given, (config.CACHE_DIR,))
    platform, gate = options.chosen_target(target), Gate(given, preload.code_and_trust)
    if owner:
        receiver = Given(owner, "--owner").parsed(User.parse)
        settings = gate.for_owner(
            receiver, None if dry_run else lambda found: queens_tree(found).path
        )
    else:
        settings = gate.for_release(gate.named_tree)
    leaves_launcher = no_launcher or owner or not settings.app.is_app
    validated(settings, _USES if leaves_launcher else (*_USES, TRUSTED_OWNER))
    tree = queens_tree if owner else own_tree
    job = job_for(settings, platform, tree, progress, warn, locked=locked, no_cache=no_cache)
    outcome, wanted = install(job, force=force, dry_run=dry_run), job.supply.policy.wanted
    launcher, is_new = (
        Launchers() if leaves_launcher else write_launchers(gate, settings, warn, dry_run=dry_run)
    )

    if outcome.replaced_because:
        was = "would be" if dry_run else "was"
        warn(f"the engine that was there {was} replaced, because {outcome.replaced_because}")
    if outcome.changed and not as_json:
        _remind_of_launcher_settings(settings, wanted, is_recorded=not leaves_launcher)
    verb = ("Would install" if dry_run else "Installed") if outcome.changed else "Already have"
    trusted_by = job.supply.policy.trusted_by
    document = {
        **outcome._asdict(),
        "changed": outcome.changed or is_new,
        "version": wanted.version,
        "version_from": wanted.origin,
        "target": platform.triple,
        "platform": platform.name,
        "binary": job.binary,
        "launcher": launcher,
        "trusted_by": trusted_by,
        "dry_run": dry_run,
    }
    wrote = "Would write the launcher." if dry_run else f"Wrote the launcher {launcher}."
    said = f"{verb} queen-supervisor {wanted.version} for {platform.name}, trusted by {trusted_by}"
    if outcome.trust_root:
        said += f", according to the trust root {outcome.trust_root}"
    report(as_json, document, [f"{said}.", *[wrote] * is_new, Verbatim(job.binary)])


def _remind_of_launcher_settings(settings: Settings, wanted: Wanted, *, is_recorded: bool) -> None:
    """The launcher has no options, and a recorded version would outlive a change of the client."""
    needed = []
    is_elsewhere = settings.install_path() not in (
        settings.app.release_tree,
        settings.app.queens_tree,
    )
    if settings.options[INSTALL_PATH.name] and is_elsewhere and not is_recorded:
        needed.append(f"{INSTALL_PATH.variable}={shell_word(settings.install_path())}")
    if settings.options[VERSION.name] and wanted.lock is None:
        needed.append(f"{VERSION.variable}={wanted.version}")
    if needed:
        warn(f"start the launcher with {' '.join(needed)}")
