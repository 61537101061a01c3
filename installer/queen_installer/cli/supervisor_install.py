from __future__ import annotations

import os

import click

from queen_app.given import Given, Setting
from queen_app.settings import (
    INSTALL_PATH,
    VERSION,
    Settings,
)
from queen_app.version import require_lock, resolve
from queen_host.ownership import shell_word
from queen_installer import config
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import progress, report, warn
from queen_installer.disk.tree import Tree
from queen_installer.install import install
from queen_installer.install.job import Job
from queen_installer.obtain import Supply
from queen_installer.users import User
from queen_manifests.wanted import Wanted


@subcommand("supervisor-install")
@options.setting_options(*config.APP, *config.RELEASE)
@options.target_option("Install for another platform, such as linux/arm64. It is not run.")
@click.option("--owner", metavar="USER", help="As root, hand the tree to this user.")
@click.option("--locked", is_flag=True, help="Fail unless the app has a queen-supervisor.lock.")
@click.option("--force", is_flag=True, help="Install again even if nothing has changed.")
@click.option("--dry-run", is_flag=True, help="Check the release, but write nothing.")
@options.json_option
def command(
    target: str | None,
    owner: str | None,
    locked: bool,
    force: bool,
    dry_run: bool,
    as_json: bool,
    **given: str | None,
) -> None:
    """Install the engine that this app pins, verified.

    \b
    Example:
      queen supervisor-install
      queen supervisor-install --locked --base-url 'https://mirror.example/queen/v{version}'
    """
    settings = options.settings_from(given)
    wanted = resolve(settings)
    if locked:
        require_lock(settings, wanted)
    supply = Supply.of(settings, wanted, progress, warn)
    policy, tree = supply.policy, Tree(settings.install_path(), _owner(owner))
    job = Job(supply, options.chosen_target(target), tree, config.lock_seconds(settings))
    outcome = install(job, force=force, dry_run=dry_run)

    if outcome.changed and not as_json:
        _remind_of_launcher_settings(settings, wanted)
    verb = ("Would install" if dry_run else "Installed") if outcome.changed else "Already have"
    summary = f"{verb} queen-supervisor {wanted.version} for {job.target.name}"
    document = {
        **outcome._asdict(),
        "version": wanted.version,
        "version_from": wanted.origin,
        "target": job.target.triple,
        "platform": job.target.name,
        "binary": job.binary,
        "trusted_by": policy.trusted_by,
        "dry_run": dry_run,
    }
    report(as_json, document, [f"{summary}, trusted by {policy.trusted_by}.", job.binary])


def _owner(name: str | None) -> User | None:
    if not name:
        return None
    setting = Given(name, "--owner")
    if os.geteuid() != 0:
        raise setting.invalid("only root can hand a tree over", "Run as root, or leave it out.")
    return setting.parsed(User.parse)


def _remind_of_launcher_settings(settings: Settings, wanted: Wanted) -> None:
    """The launcher has no options, so it cannot know what was passed here as one."""
    values: dict[Setting[object], str] = {INSTALL_PATH: settings.install_path()}
    if wanted.lock is None:
        values[VERSION] = wanted.version
    needed = [
        f"{n.variable}={shell_word(v)}" for n, v in values.items() if settings.options[n.name]
    ]
    if needed:
        warn(f"start the launcher with {' '.join(needed)}")
