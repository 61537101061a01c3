"""The parsers of a master and its site, as functions of bytes, in the manner of parsers.py."""

import json

from queen_installer.master.checks import Check
from queen_installer.master.configuration import Configuration
from queen_installer.master.health import Health
from queen_installer.master.status import Status
from queen_installer.master.steady import Steady
from queen_installer.master.timing import Timing
from queen_installer.site.managers import MANAGERS
from queen_installer.site.managers.systemd import environment_files
from queen_installer.site.runner import Finished
from queen_manifests import documents
from support.state import INSTANCE, pool, status_document

NOW = 1_800_000_000


def configuration(data):
    """What artisan prints. The engine must be able to read whatever we accept."""
    assert len(Finished(1, data, b"").summary) <= 503
    try:
        found = Configuration.parse(data)
    except ValueError:
        return False
    theirs = json.loads(data.decode())
    assert found.state_directory == theirs["state_directory"] and "\0" not in found.state_directory
    assert found.timing.shutdown_grace in (None, theirs.get("shutdown_grace"))
    return True


def heartbeats(data):
    """One status a line. A wait passes only for a master that was live for its last three."""
    steady, seen, reason = Steady(Check(readiness=True)), [], "no status"
    for beat, line in enumerate(data.splitlines()):
        try:
            document = documents.load(line, 1 << 20)
        except ValueError:
            return False
        seen.append(Health(Status(document, {"pid": 100, "instance_id": INSTANCE}, NOW, beat), {}))
        reason = steady.why_not(seen[-1], beat, lambda _: True)
    if reason is None:
        assert len(seen) >= 3 and all(health.status.live for health in seen[-3:])
        assert {issue["code"] for issue in seen[-1].readiness_issues} <= {"pool_zero_capacity"}
    return reason is None


def unit(data):
    """A definition passes only if it says to restart the master, and to stop it gently."""
    try:
        services = next(filter(None, (m.read("/absent/a", data) for m in MANAGERS.values())), [])
    except ValueError:
        return False
    found = [each for service in services for each in service.objections(Timing("it", 75, 256))]
    for service in services:
        assert "\0" not in f"{service.command.app}{service.command.php}"
    passes = bool(services) and not any(each.code for each in found)
    if passes and b"%" not in data:
        assert (b"mixed" in data and b"always" in data) or b"autorestart" in data.lower()
    return passes


def environment_file(data):
    try:
        found = environment_files.parse(data)
    except ValueError:
        return False
    assert all(name.encode() in data and len(value) < len(data) for name, value in found.items())
    return True


_CONFIGURATION = {
    "state_directory": "/srv/state",
    "shutdown_grace": 75,
    "supervisors": {"default": {"timeout": 60, "retry_after": 90}},
}
_BEATS = [
    json.dumps(status_document(updated_at="", updated_at_epoch=NOW - age, pool_status=[pool()]))
    for age in (6, 3, 0)
]
# Each parser, with inputs that it accepts.
PARSERS = {
    "configuration": (configuration, [json.dumps(_CONFIGURATION).encode() + b"\n"]),
    "heartbeats": (heartbeats, ["\n".join(_BEATS).encode()]),
    "environment": (environment_file, [b"# c\nA=1 \\\n2\nB='two\nlines' \"\\$x\" y\n"]),
    "unit": (
        unit,
        [
            b"[Service]\nExecStart=/q \\\n -x\nEnvironment=A=1 'B=2'\nKillMode=mixed\n"
            b"Restart=always\nRestartSec=2\nTimeoutStopSec=1min 30s\nTasksMax=50%\n",
            b'[program:q]\ncommand=queen-supervisor ; c\nenvironment=A="1"\nautorestart=true\n'
            b"startretries=1000\nstopwaitsecs=90\n",
        ],
    ),
}
