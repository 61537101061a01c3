"""The parsers of queen_installer.master as functions of bytes, in the manner of parsers.py."""

import json

from queen_installer.master import artisan
from queen_installer.master.checks import Check, Steady
from queen_installer.master.health import Health
from queen_installer.master.status import Status
from queen_manifests import documents
from support.state import INSTANCE, pool, status_document

NOW = 1_800_000_000


def configuration(data):
    """What artisan prints. The engine must be able to read whatever we accept."""
    assert len(artisan.Finished(1, data, b"").summary()) <= 503
    try:
        found = artisan.parse_configuration(data)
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
        reason = steady.why_not(seen[-1])
    if reason is None:
        assert len(seen) >= 3 and all(health.status.live for health in seen[-3:])
        assert not seen[-1].readiness_issues
    return reason is None


_CONFIGURATION = {
    "state_directory": "/srv/state",
    "shutdown_grace": 75,
    "supervisors": {"default": {"timeout": 60, "retry_after": 90}},
}
_BEAT = json.dumps(status_document(updated_at="", updated_at_epoch=NOW, pool_status=[pool()]))
# Each parser, with inputs that it accepts.
PARSERS = {
    "configuration": (configuration, [json.dumps(_CONFIGURATION).encode() + b"\n"]),
    "heartbeats": (heartbeats, [f"{_BEAT}\n".encode() * 3]),
}
