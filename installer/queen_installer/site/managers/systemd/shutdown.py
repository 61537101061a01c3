"""Have a unit's jobs finish, at a shutdown, before any database that they use stops.

systemd stops units in the reverse of their order. Were ours after `multi-user.target`, any unit
that hangs at boot would keep the workers down. So a small companion takes that place. It is the
first to be stopped, and its stop ends our unit's main process and waits for it.
"""

from __future__ import annotations

from queen_installer.site.managers import tool
from queen_installer.site.managers.interface import Objection
from queen_installer.site.managers.systemd import properties
from queen_installer.site.managers.systemd.properties import Properties
from queen_installer.site.managers.systemd.syntax import command

FOLDER = "/etc/systemd/system"
LAST_TARGET = "multi-user.target"
# A unit is ordered after these too, for a host that lacks the companion or never ended its boot.
STORES = tuple(
    f"{name}.service"
    for name in (
        "mariadb",
        "mysql",
        "mysqld",
        "postgresql",
        "redis",
        "redis-server",
        "valkey",
        "valkey-server",
    )
)
_DRAIN = (
    '[ "$(systemctl is-system-running)" = stopping ] || exit 0; '
    'pid=$(systemctl show --property=MainPID --value -- "$0"); '
    '[ "$pid" -gt 0 ] && kill "$pid" || exit 0; '
    'while [ -e "/proc/$pid" ]; do sleep 0.2; done'
)


def companion_of(name: str) -> str:
    return f"drain-{name.replace('@', '-')}.service"


def companion_file(name: str) -> str:
    return f"{FOLDER}/{companion_of(name)}"


def companion_text(name: str, seconds: int) -> str:
    lines = [
        "# From `queen service`. It does nothing until a shutdown, when it stops first.",
        "[Unit]",
        f"Description=Let the jobs of {name} finish before a shutdown",
        f"After={LAST_TARGET}",
        "",
        "[Service]",
        "Type=oneshot",
        "RemainAfterExit=yes",
        f"ExecStop={command(['/bin/sh', '-c', _DRAIN, f'{name}.service'])}",
        f"TimeoutStopSec={seconds}",
    ]
    return "\n".join(lines) + "\n"


def start_companion(name: str) -> None:
    """It waits for the end of the boot, and a provisioning script may be part of that."""
    tool.run("systemctl", "start", "--no-block", "--", companion_of(name))


def objection(name: str, keys: Properties, fix: str) -> Objection | None:
    """It is a problem where a database is seen to run on this host, and otherwise a risk."""
    after = keys.get("After", "").split()
    active = properties.names("list-units", "--type=service", "--state=active")
    if LAST_TARGET in after or companion_of(name) in active:
        return None
    for unit in active:
        # Debian's postgresql.service stands for its instances, such as postgresql@15-main.
        family = f"{unit.removesuffix('.service').partition('@')[0]}.service"
        if family in STORES and not {unit, family} & {*after}:
            message = f"at a shutdown, {unit} can stop before the jobs, which then run twice"
            return Objection("unit.shutdown", message, fix)
    return Objection(None, "at a shutdown, a service that jobs use can stop before they do", fix)
