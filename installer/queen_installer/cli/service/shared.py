"""What `queen service systemd` and `supervisord` have in common."""

from __future__ import annotations

import click
from click.core import ParameterSource

from queen_app.settings import APP_DIR, PIN, STATE_DIR
from queen_installer import preload
from queen_installer.cli import options
from queen_installer.cli.command import Rare
from queen_installer.cli.options import F
from queen_installer.cli.output import report, say
from queen_installer.cli.reporter import reporting
from queen_installer.cli.supervisor.shared import limit
from queen_installer.gate.decide import Gate
from queen_installer.site.managers import MANAGERS
from queen_installer.site.service import install as installing
from queen_installer.site.service import uninstall as uninstalling
from queen_installer.site.service.planning import ServiceOptions
from queen_installer.site.setup import SiteOptions
from queen_installer.supply import config

_FOR_UNINSTALL = ("uninstall", "dry_run", "name", "as_json", APP_DIR.name)


def service_options(function: F) -> F:
    declared = [
        click.option("--install", is_flag=True, help="Install and start it, and wait for workers."),
        click.option("--uninstall", is_flag=True, help="Let jobs finish, and remove the service."),
        click.option(
            "--dry-run", is_flag=True, help="Show what --install or --uninstall would do."
        ),
        click.option(
            "--user",
            metavar="USER",
            help="Who runs jobs. Default: the service's. Root must give it for a new one.",
        ),
        click.option(
            "--php", metavar="PATH", help="The workers' PHP. Needed if the host has several."
        ),
        options.setting_options(*config.APP, PIN, STATE_DIR),
        click.option("--name", cls=Rare, help="The service's name. Default: queen-supervisor."),
        click.option("--launcher", cls=Rare, metavar="PATH", help="Default: the release's own."),
        click.option(
            "--shutdown-grace",
            cls=Rare,
            metavar="SECONDS",
            type=click.IntRange(0, 86_400),
            help="The app's shutdown_grace. It matters only if it is over an hour.",
        ),
        click.option(
            "--wait",
            cls=Rare,
            metavar="SECONDS",
            help="Timeout for workers to start. Default: until they succeed or fail.",
        ),
        options.json_option,
    ]
    for option in reversed(declared):
        function = option(function)
    return function


def run(
    manager: str,
    *,
    hardened: bool | None = None,
    writable: tuple[str, ...] = (),
    install: bool,
    uninstall: bool,
    dry_run: bool,
    user: str | None,
    php: str | None,
    name: str | None,
    launcher: str | None,
    shutdown_grace: int | None,
    wait: str | None,
    as_json: bool,
    **given: str | None,
) -> None:
    _refuse_unused(install, uninstall)
    gate, seconds = Gate(given, preload.code), limit(wait)
    service = ServiceOptions(MANAGERS[manager], launcher, shutdown_grace, hardened, writable)
    with reporting(on_stderr=True) as reporter:
        if uninstall:
            names = uninstalling.uninstall(
                gate, service.manager, name, reporter, is_dry_run=dry_run
            )
            report(as_json, {"changed": bool(names), "removed": names, "dry_run": dry_run}, [])
            return
        asked = installing.Request(
            gate, SiteOptions(user, php, None, manager, name), service, reporter
        )
        if not install:
            installing.print_definition(asked)
            return
        plan, changed, count = installing.install(asked, seconds, is_dry_run=dry_run)
    if as_json:
        described = {key: getattr(plan, key) for key in ("name", "user", "app", "php", "state_dir")}
        report(as_json, {"changed": changed, "dry_run": dry_run, **described}, [])
    elif count is not None:
        say(
            "Ready: ",
            f"{plan.name} runs {count} worker{'s' * (count != 1)} of {plan.app}.",
            "green",
        )


def _refuse_unused(install: bool, uninstall: bool) -> None:
    context = click.get_current_context()
    sources = {name: context.get_parameter_source(name) for name in context.params}
    typed = [name for name, source in sources.items() if source is ParameterSource.COMMANDLINE]
    if uninstall:
        unused, reason = [name for name in typed if name not in _FOR_UNINSTALL], "with --uninstall"
    else:
        unused = [name for name in typed if name in ("dry_run", "wait", "as_json") and not install]
        reason = "without --install"
    if unused:
        raise click.UsageError(
            f"--{unused[0].removeprefix('as_').replace('_', '-')} does nothing {reason}", context
        )
