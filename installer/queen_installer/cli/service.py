from __future__ import annotations

import os

import click

from queen_app.settings import (
    PIN,
    STATE_DIR,
    Settings,
)
from queen_installer import config
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import warn
from queen_installer.doctor import installation
from queen_installer.doctor.findings import Findings
from queen_installer.service import kubernetes, supervisord, systemd
from queen_installer.service.plan import Plan, make_plan, require_text, unresolved
from queen_installer.users import User
from queen_manifests.receipt import BINARY_NAME


@subcommand("service")
@click.argument("manager", type=click.Choice(["systemd", "supervisord", "kubernetes"]))
@options.setting_options(*config.APP, PIN, STATE_DIR)
@click.option("--user", help="Who runs it. Default: the state directory's owner, else www-data.")
@click.option("--php", metavar="PATH", help="The PHP for the workers. Default: the one on PATH.")
@options.grace_option
@click.option("--name", default="queen-supervisor", show_default=True, help="The service's name.")
@click.option("--launcher", metavar="PATH", help="Default: the vendored one, else this package's.")
@click.option("--writable", metavar="DIR", multiple=True, help="One more folder that jobs write.")
@click.option("--image", default="app:latest", show_default=True, help="Kubernetes: the image.")
@click.option("--init", default="/usr/bin/tini", show_default=True, help="Kubernetes: its init.")
@click.option("--queen", default="queen", show_default=True, help="Kubernetes: its `queen`.")
def command(
    manager: str,
    user: str | None,
    php: str | None,
    shutdown_grace: int | None,
    name: str,
    launcher: str | None,
    writable: tuple[str, ...],
    image: str,
    init: str,
    queen: str,
    **given: str | None,
) -> None:
    """Print a service definition for this app. Nothing is installed or enabled.

    Give it the settings that the install had, and the path that the service should follow.

    \b
    Example:
      queen service systemd --app-dir /srv/app/current --user www-data
    """
    settings = options.settings_from(given)
    in_image = manager == "kubernetes"
    beside_queen = None
    if in_image:
        # This host's programs say nothing about the image, but its probes need `queen`.
        php, beside_queen = php or "php", os.path.join(os.path.dirname(queen), BINARY_NAME)
    else:
        settings.app.require()
    plan = make_plan(
        settings,
        name=name,
        user=user,
        php=php,
        launcher=launcher,
        fallback_launcher=beside_queen,
        grace=shutdown_grace,
    )
    folders = [unresolved(folder) for folder in writable]
    require_text(*folders)
    if in_image:
        own_state = settings.get(STATE_DIR) is not None
        text = kubernetes.render(
            plan, folders, image=image, init=init, queen=queen, own_state=own_state
        )
    else:
        text = systemd.render(plan, folders) if manager == "systemd" else supervisord.render(plan)
        _warn_if_it_would_not_start(plan, manager == "systemd" and systemd.prepares_state(plan))
    click.echo(text)


def _warn_if_it_would_not_start(plan: Plan, is_prepared: bool) -> None:
    try:
        user = User.parse(plan.user)
    except ValueError as error:
        warn(f"{error} on this host")
        return
    findings = Findings()
    with installation.as_service_user(user, findings):
        settings = Settings({"app_dir": plan.app}, plan.environment)
        installation.check_engine(findings, settings, user)
        installation.check_state(findings, plan.state_dir, user, is_prepared=is_prepared)
        if os.geteuid() == user.uid:
            installation.check_runnable(findings, "launcher", plan.launcher, user)
    for problem in findings.problems:
        warn(f"it will not start yet: {problem.message}. {problem.fix}")
