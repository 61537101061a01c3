"""What `queen service systemd` and `supervisord` have in common."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress

import click
from click.core import ParameterSource

from queen_app.settings import APP_DIR, PIN, STATE_DIR, Settings
from queen_installer.cli import options
from queen_installer.cli.command import Rare
from queen_installer.cli.options import F
from queen_installer.cli.output import as_typed, say, warn
from queen_installer.cli.supervisor.shared import Progress, clear_progress, patience
from queen_installer.master.errors import StateDenied
from queen_installer.master.operate import DEFAULT_WAIT, Master
from queen_installer.master.timing import from_status
from queen_installer.service import handover, installed, preflight, replacing, setup, systemd
from queen_installer.service.job import Job
from queen_installer.service.managers import manager_of
from queen_installer.service.plan import Choices, Plan, make_plan
from queen_installer.service.unit import Manager
from queen_installer.supply import config
from queen_manifests.errors import FileSystemError, QueenError

_FOR_UNINSTALL = ("uninstall", "dry_run", "name", APP_DIR.name)


def service_options(function: F) -> F:
    declared = [
        click.option("--install", is_flag=True, help="Write it, start it and wait for workers."),
        click.option("--uninstall", is_flag=True, help="Let jobs finish, and remove the service."),
        click.option(
            "--dry-run", is_flag=True, help="Show what --install or --uninstall would do."
        ),
        click.option("--user", metavar="USER", help="Who runs jobs. Default: storage's user."),
        click.option("--php", metavar="PATH", help="The workers' PHP. Default: the one on PATH."),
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
            help="How long to wait for workers. Default: 120.",
        ),
    ]
    for option in reversed(declared):
        function = option(function)
    return function


def run(
    manager: Manager,
    *,
    hardened: bool | None = None,
    writable: Sequence[str] = (),
    install: bool,
    uninstall: bool,
    dry_run: bool,
    user: str | None,
    php: str | None,
    name: str | None,
    launcher: str | None,
    shutdown_grace: int | None,
    wait: str | None,
    **given: str | None,
) -> None:
    _refuse_unused(install, uninstall)
    if not (seconds := patience(wait) if wait else DEFAULT_WAIT):
        raise click.BadParameter("an install always waits, so it cannot be 0", param_hint="--wait")
    if os.geteuid() != 0 and not dry_run and (uninstall or (install and manager == "systemd")):
        hint = f"Run `{shlex.join(['sudo', *sys.argv])}`."
        raise FileSystemError("filesystem.denied", f"only root can change {manager}", hint)
    settings = options.settings_from(given, any_dotenv=True)
    try:
        if uninstall:
            return _uninstall(manager, settings, name, dry_run)
        plan = make_plan(settings, Choices(manager, user, php, name, launcher, shutdown_grace))
        job = Job(
            manager,
            plan,
            _sandbox(plan, hardened, writable),
            dry_run,
            seconds,
            _tell,
            _show,
            Progress(),
        )
        if not install:
            return _print(job)
        health = setup.install(job)
    finally:
        clear_progress()
    if health:
        count = sum(pool.workers for pool in health.pools)
        workers = f"{count} worker{'' if count == 1 else 's'}"
        say("Ready: ", f"{plan.name} runs {workers} of {plan.app}.", "green")
    return None


def _sandbox(plan: Plan, hardened: bool | None, writable: Sequence[str]) -> Sequence[str] | None:
    """A service keeps the sandbox that it was given, as hints say to run --install again."""
    if writable or hardened is False:
        return writable or None
    kept = systemd.kept_sandbox(plan.existing)
    return [] if hardened and kept is None else kept


def _refuse_unused(install: bool, uninstall: bool) -> None:
    context = click.get_current_context()
    sources = {name: context.get_parameter_source(name) for name in context.params}
    typed = [name for name, source in sources.items() if source is ParameterSource.COMMANDLINE]
    if uninstall:
        unused, reason = [name for name in typed if name not in _FOR_UNINSTALL], "with --uninstall"
    else:
        unused = [name for name in typed if name in ("dry_run", "wait") and not install]
        reason = "without --install"
    if unused:
        raise click.UsageError(f"--{unused[0].replace('_', '-')} does nothing {reason}", context)


def _print(job: Job) -> None:
    """Print it even where it would not start: the app may be deployed later, or elsewhere."""
    plan = job.plan
    app, state_dir = plan.settings.app, plan.settings.state_dir(plan.app)
    is_made = job.manager == "systemd" and systemd.prepares_state(plan, state_dir)
    problems = []
    with suppress(QueenError):
        plan = plan.with_grace(from_status(state_dir).shutdown_grace)
    try:
        # Merely to print, root does not run an app that another user can change.
        is_running_so = plan.existing is not None and plan.existing.user == plan.user
        runner = plan.runner()._replace(is_proven=is_running_so)
        plan = plan.with_grace(runner.configuration().timing.shutdown_grace)
        runner.require_launcher(plan.launcher)
        preflight.require_state(state_dir, app, runner.user, will_be_made=is_made)
    except StateDenied as error:
        problems.append(f"it was not checked against the app, as {error.message}.")
    except QueenError as error:
        problems.append(f"it may not start yet, as {error.message}. {error.hint}")
    _show(job.render(plan, state_dir))
    for problem in problems:
        warn(problem)
    setup.point_out_rollbacks(job, plan)


def _uninstall(manager: Manager, settings: Settings, name: str | None, is_dry_run: bool) -> None:
    settings.app.require()
    services = installed.find_services(settings.app)
    units = [unit for unit in services if unit.manager == manager and name in (None, unit.name)]
    for unit in units:
        replacing.require_own_file(unit)
        if is_dry_run:
            _tell(f"Would let the jobs of {unit.name} finish, stop it and remove {unit.file}.")
            continue
        theirs = Settings({APP_DIR.name: unit.app}, unit.environment, any_dotenv=True)
        master = Master(theirs.state_dir(), theirs.app, Progress())
        handover.remove(unit, manager_of(manager, unit.name), master, _tell)
        _tell(f"The engine and the state directory {master.state_dir} were left as they are.")
    if not units:
        named = f" named {name}" if name else ""
        _tell(f"{settings.app.path} has no {manager} service{named}, so nothing was changed.")


def _tell(text: str) -> None:
    clear_progress()
    say("", as_typed(text), err=True)


def _show(definition: str) -> None:
    click.echo(definition, nl=False)
