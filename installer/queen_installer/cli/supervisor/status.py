"""`queen supervisor status`."""

from __future__ import annotations

import sys

import click

from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, coloured, report, say, show_error, table
from queen_installer.cli.supervisor import shared
from queen_installer.master.checks import Check
from queen_installer.master.health import describe
from queen_installer.master.operate import DEFAULT_WAIT, Seen
from queen_manifests.errors import CheckFailed

_COLUMNS = {
    "DESIRED": "desired",
    "RUNNING": "running",
    "DRAINING": "draining",
    "DEPTH": "depth",
    "CRASHES": "restart_failures",
}


@subcommand("status")
@click.option("--check", is_flag=True, help="Exit 1 unless the master is ready.")
@click.option("--check-capacity", is_flag=True, help="Exit 1 unless every pool is also healthy.")
@click.option("--check-liveness", is_flag=True, help="Exit 1 unless the master is live.")
@shared.wait_option("Wait until the check passes and keeps passing. Default: 120.")
@shared.ignore_option
@shared.instance_option
@shared.common_options
def command(
    check: bool,
    check_capacity: bool,
    check_liveness: bool,
    wait: str | None,
    ignored: tuple[str, ...],
    instance: str | None,
    as_json: bool,
    **given: str | None,
) -> None:
    """Show the master and its pools, without booting Laravel.

    \b
    Example:
      queen supervisor status --check
      queen supervisor status --check --wait --ignore queue_depth_unavailable
    """
    asked = Check(check_liveness, check, check_capacity, ignored)
    if (wait or ignored) and not asked.is_asked:
        raise click.UsageError("--wait and --ignore need a check, such as --check.")
    patience = DEFAULT_WAIT if wait == shared.AUTO else shared.patience(wait)
    with shared.master_of(given, seconds=patience) as master:
        seen, reason = master.inspect(asked, instance, patience)
        temporary = master.temporary_pid()
    health = seen.health
    if as_json:
        report(as_json, seen.document() | ({"temporary_pid": temporary} if temporary else {}), [])
    else:
        _show(seen, temporary)
    if reason:
        hint = "`queen doctor` says what keeps the service down."
        if health.status.state == "paused":
            hint = "`queen supervisor continue` starts the workers again."
        elif health.status.live:
            hint = "See the service's log, and check the broker."
        after = f" for {patience:g} s" if patience else ""
        show_error(CheckFailed("check.failed", f"the check failed{after}: {reason}", hint))
        sys.exit(CHECK_FAILED)


def _show(seen: Seen, temporary: object) -> None:
    health = seen.health
    status, get = health.status, health.status.document.get
    engine = " ".join(str(part) for part in (get("engine"), get("engine_version")) if part)
    state_colour = "green" if status.state == "running" else "yellow" if status.live else "red"
    say("State:    ", str(status.state), state_colour)
    reason = status.why_not_live()
    say("Live:     ", f"no: {reason}" if reason else "yes", "red" if reason else "green")
    is_ready = not health.readiness_issues
    say("Ready:    ", "yes" if is_ready else "no", "green" if is_ready else "red")
    say("Master:   ", f"{engine}, PID {get('pid')}")
    if seen.holder and seen.holder.release:
        say("Release:  ", seen.holder.release_in_words)
    if temporary:
        say(
            "Overlap:  ",
            f"a restart's temporary master (PID {temporary}) runs workers too",
            "yellow",
        )
    say("Instance: ", str(status.instance_id))
    say("Updated:  ", str(get("updated_at")))
    if health.pools:
        rows = [
            [pool.name, *map(pool.entry.get, _COLUMNS.values()), len(pool.failing)]
            for pool in health.pools
        ]
        heading, *lines = table([["POOL", *_COLUMNS, "STUCK"], *rows])
        click.echo(f"\n{heading}")
        for line, pool in zip(lines, health.pools, strict=True):
            colour = "red" if any(pool.readiness()) else "yellow" if any(pool.capacity()) else None
            click.echo(coloured(line, colour))
    issues = [] if status.state == "paused" else health.capacity_issues  # A pause causes them.
    if issues:
        click.echo()
    for issue in issues:
        say("Issue: ", describe(issue), "red" if issue in health.readiness_issues else "yellow")
