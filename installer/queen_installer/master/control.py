"""Ask a live master to pause, continue or terminate.

Up to 0.8.1 a master that reads a bad control drains its workers and exits, so none is written
unless the master is live, the slot is empty and every field is exact.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from queen_installer.master.errors import ControlPending, OtherInstance
from queen_installer.master.state import CONTROL, Held, State
from queen_installer.master.status import Status, observe, observe_held
from queen_manifests.documents import Document
from queen_manifests.errors import CheckFailed, quoted

_STATE_AFTER = {"pause": "paused", "continue": "running"}


class Sent(NamedTuple):
    command: str
    instance_id: str
    nonce: str


def send(state: State, command: str, instance: str | None) -> Sent:
    # Looked at first, so that nothing is created for a control that would be refused.
    _require_target(observe(state), instance)
    with state.control_lock() as held:
        # Again: a master may have come or gone since, and none can start while we hold this lock.
        status = observe_held(held)
        _require_target(status, instance)
        if state.has(CONTROL):
            raise ControlPending(
                "control.pending",
                "the master has not yet read an earlier control",
                "Try again in a few seconds, or pass --wait.",
            )
        ttl = status.control_ttl
        assert ttl is not None  # It is live.
        sent = Sent(command, str(status.instance_id), os.urandom(16).hex())
        held.write_control(_control(sent, status.now, ttl))
    return sent


def has_taken_effect(state: State, sent: Sent) -> bool:
    """There is no acknowledgement: the file goes and the state changes."""
    with state.control_lock() as held:
        status = observe_held(held)
        is_gone = status.master is None or status.master.get("instance_id") != sent.instance_id
        is_unread = _is_unread(held, sent)
        if is_gone and is_unread:
            held.withdraw_control()  # The next master must not find one that names another.
    if sent.command == "terminate":
        return is_gone
    if is_gone:
        message = f"the master exited before `{sent.command}` took effect"
        raise CheckFailed("control.lost", message, "See its log, then send the control again.")
    return not is_unread and status.state == _STATE_AFTER[sent.command]


def require_instance(status: Status, instance: str | None) -> None:
    if instance is not None and status.instance_id != instance:
        raise OtherInstance(
            "control.instance",
            f"the master is instance {quoted(str(status.instance_id))}, not {quoted(instance)}",
            "It has been replaced. Look at `queen supervisor status`.",
        )


def _require_target(status: Status, instance: str | None) -> None:
    if reason := status.why_not_live():
        raise CheckFailed("control.not_live", f"no master is live: {reason}", "Start the service.")
    require_instance(status, instance)


def _is_unread(held: Held, sent: Sent) -> bool:
    return (held.state.read(CONTROL) or {}).get("nonce") == sent.nonce


def _control(sent: Sent, now: int, ttl: int) -> Document:
    return {
        **sent._asdict(),
        "requested_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)),
        "requested_at_epoch": now,
        "expires_at_epoch": now + ttl,
    }
