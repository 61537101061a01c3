"""The systemd unit of supervisord itself, which decides how its programs stop at a shutdown."""

from __future__ import annotations

import math
from collections.abc import Iterator

from queen_installer.master.timing import STOP_MARGIN, Timing
from queen_installer.site.managers import tool
from queen_installer.site.managers.interface import Objection
from queen_installer.site.managers.systemd import properties, rules, shutdown
from queen_installer.site.managers.systemd.properties import Properties
from queen_installer.site.managers.systemd.syntax import time_span

# Debian's, and Red Hat's.
_NAMES = ("supervisor.service", "supervisord.service")
# systemd forces a reboot after half of this.
_SHUTDOWN_SECONDS = 3600


def additions(stop_seconds: int) -> dict[str, str]:
    """Return the files that it needs. All sites of a host share them, so no limit is lowered."""
    if not (found := _find()):
        return {}
    name, keys = found
    limit = time_span(keys.get("TimeoutStopSec", "0")) or 0
    limit = max(stop_seconds + STOP_MARGIN, limit if limit < math.inf else 0)
    drop_in = [
        "# From `queen service supervisord`.",
        "[Unit]",
        "# At a shutdown, jobs finish before a database that they use stops.",
        f"Wants={shutdown.companion_of(name)}",
        f"After={' '.join(shutdown.STORES)}",
        "",
        "[Service]",
        "# SIGTERM goes to supervisord alone, which keeps to each program's stopwaitsecs.",
        "KillMode=mixed",
        f"TimeoutStopSec={limit:.0f}",
        "# One job that runs out of memory must not stop every program.",
        "OOMPolicy=continue",
    ]
    return {
        shutdown.companion_file(name): shutdown.companion_text(name, _SHUTDOWN_SECONDS),
        f"{shutdown.FOLDER}/{name}.service.d/queen.conf": "\n".join(drop_in) + "\n",
    }


def load() -> None:
    if found := _find():
        tool.run("systemctl", "daemon-reload")
        shutdown.start_companion(found[0])


def objections(timing: Timing, fix: str) -> Iterator[Objection]:
    if not (found := _find()):
        return
    name, keys = found
    whose = f"supervisord's own unit, {name}.service,"
    if keys.get("ActiveState") == "deactivating":
        message = "supervisord is stopping, and waits for its slowest program"
        yield Objection("service.down", message, "Run this again once it has started again.")
    if keys.get("KillMode") == "control-group":
        message = f"a stop of {whose} also signals the programs that jobs are running"
        yield Objection("unit.signal_mode", message, fix)
    if reason := rules.short_stop(keys, timing):
        yield Objection("unit.deadline", f"in {whose} {reason}", fix)
    if keys.get("OOMPolicy", "continue") != "continue":
        yield Objection(None, f"{whose} stops every program if one job runs out of memory", fix)
    if order := shutdown.objection(name, keys, fix):
        yield order


def _find() -> tuple[str, Properties] | None:
    shown = properties.show(*_NAMES) if properties.is_running() else []
    loaded = [keys for keys in shown if keys.get("LoadState") == "loaded"]
    keys = max(loaded, key=lambda keys: keys.get("ActiveState") == "active", default=None)
    return (keys["Id"].removesuffix(".service"), keys) if keys else None
