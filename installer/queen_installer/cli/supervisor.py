from __future__ import annotations

import sys

import click

from queen_app.settings import APP_DIR, STATE_DIR
from queen_installer.cli import options
from queen_installer.cli.command import subcommand
from queen_installer.cli.output import CHECK_FAILED, report, show_error, table
from queen_installer.inputs import seconds
from queen_installer.master import operate
from queen_installer.master.health import IGNORABLE, Health
from queen_installer.master.state import state_path
from queen_manifests.documents import Document
from queen_manifests.errors import CheckFailed

_AUTO = "auto"
_COLUMNS = ("supervisor", "queue", "desired", "running", "draining", "depth", "restart_state")


@subcommand("supervisor")
@click.argument("action", type=click.Choice(["status", "pause", "continue", "terminate"]))
@options.setting_options(APP_DIR, STATE_DIR)
@click.option("--check", is_flag=True, help="Exit 1 unless the master is ready.")
@click.option("--check-capacity", is_flag=True, help="Exit 1 unless every pool is also healthy.")
@click.option("--check-liveness", is_flag=True, help="Exit 1 unless the master is live.")
@click.option(
    "--ignore",
    "ignored",
    metavar="CODE",
    multiple=True,
    type=click.Choice(IGNORABLE),
    help="Do not fail a check for this issue. Repeatable.",
)
@click.option("--instance", metavar="ID", help="Act only if the master is this instance.")
@click.option(
    "--wait",
    metavar="[SECONDS]",
    is_flag=False,
    flag_value=_AUTO,
    help="Until the check passes or the control takes effect. Default: 120, or the whole drain.",
)
@options.json_option
def command(
    action: str,
    check: bool,
    check_capacity: bool,
    check_liveness: bool,
    ignored: tuple[str, ...],
    instance: str | None,
    wait: str | None,
    as_json: bool,
    **given: str | None,
) -> None:
    """Inspect or control a running master without booting Laravel.

    \b
    Example:
      queen supervisor terminate --wait
      queen supervisor status --check --wait --ignore queue_depth_unavailable
    """
    asked = operate.Check(check_liveness, check, check_capacity, ignored)
    if action != "status" and (asked.is_asked or ignored):
        raise click.UsageError("Checks and --ignore go with `status`.")
    if action == "status" and (wait or ignored) and not asked.is_asked:
        raise click.UsageError("With `status`, --wait and --ignore need a check.")
    if instance is not None and not instance.strip():
        # An unset shell variable must not widen a control to whichever master is there.
        raise click.UsageError("--instance is empty.")
    path = state_path(options.settings_from(given, any_dotenv=True))
    patience = operate.default_wait(path, action) if wait == _AUTO else _seconds(wait)

    if action != "status":
        sent = operate.request(path, action, instance, patience)
        outcome = "has taken effect on" if patience else "was sent to"
        document = {**sent._asdict(), "applied": bool(patience)}
        report(as_json, document, [f"`{action}` {outcome} instance {sent.instance_id}."])
        return
    health = operate.inspect(path, asked, instance, patience)
    report(as_json, health.document(), _lines(health))
    if failures := asked.failures(health):
        message = f"the check failed: {', '.join(map(_issue, failures[:10]))}"
        reason = health.status.why_not_live()
        hint = f"It is not live: {reason}." if reason else "See the master's log and the broker."
        show_error(CheckFailed("check.failed", message, hint))
        sys.exit(CHECK_FAILED)


def _seconds(text: str | None) -> float:
    try:
        return 0 if text in (None, "0") else seconds(str(text))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--wait") from None


def _lines(health: Health) -> list[str]:
    status, get = health.status, health.status.document.get
    engine = " ".join(str(part) for part in (get("engine"), get("engine_version")) if part)
    lines = table(
        [
            ("State:", status.state),
            ("Live:", "yes" if status.live else f"no: {status.why_not_live()}"),
            ("Ready:", "no" if health.readiness_issues else "yes"),
            ("Master:", f"{engine}, PID {get('pid')}, instance {status.instance_id}"),
            ("Updated:", get("updated_at")),
        ]
    )
    if health.pools:
        heading = [*(column.upper().replace("_", " ") for column in _COLUMNS), "NOT CONSUMING"]
        rows = [[*map(pool.entry.get, _COLUMNS), len(pool.failing)] for pool in health.pools]
        lines += ["", *table([heading, *rows])]
    if health.capacity_issues:
        lines += ["", *(f"Issue: {_issue(issue)}" for issue in health.capacity_issues)]
    return lines


def _issue(issue: Document) -> str:
    pool = f" ({issue['supervisor']}/{issue['queue']})" if "queue" in issue else ""
    return f"{issue['code']}{pool}"
