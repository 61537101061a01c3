"""Ask a live master to pause, continue or terminate.

Up to 0.8.1 a master that reads a bad control drains its workers and exits, so none is written
unless the master is live, the slot is empty and every field is exact.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from queen_installer.master.directory import CONTROL
from queen_installer.master.drain import Drain
from queen_installer.master.errors import ControlPending, NotLive, OtherInstance
from queen_installer.master.health import Health
from queen_installer.master.state import Held, State
from queen_installer.master.status import Status, observe, observe_held
from queen_manifests.documents import Document, field
from queen_manifests.errors import CheckFailed, quoted

# A control must outlast the time that its master takes to read it.
_LEAST_LIFE = 10


class Sent(NamedTuple):
    command: str
    instance_id: str
    # None if the master was draining already, so that nothing had to be written.
    nonce: str | None


def send(state: State, command: str, instance: str, *, may_join: bool) -> Sent:
    """With `may_join`, a master that is already draining counts as having been told."""
    # Looked at first, so that nothing is created for a control that would be refused.
    _require_target(observe(state), instance, may_join)
    with state.control_lock() as held:
        # Again: a master may have come or gone since, and none can start while we hold this lock.
        status = observe_held(held)
        _require_target(status, instance, may_join)
        if not status.live:
            return Sent(command, instance, None)
        if state.has(CONTROL):
            raise ControlPending(
                "control.pending",
                "the master has not yet read an earlier command",
                "Try again in a few seconds, or pass --wait.",
            )
        sent = Sent(command, instance, os.urandom(16).hex())
        held.write_control(_control(sent, status))
    return sent


def remaining(state: State, sent: Sent, drain: Drain) -> str | None:
    """Say what is left of the control's effect. There is no acknowledgement but that effect."""
    with state.control_lock() as held:
        status = observe_held(held)
        is_gone = status.master is None or status.master.get("instance_id") != sent.instance_id
        is_unread = _is_unread(held, sent)
        if is_gone and is_unread:
            held.withdraw_control()  # The next master must not find one that names another.
    drain.take(status)
    if is_gone and sent.command == "terminate":
        return None
    if is_gone:
        message = f"the master exited before `{sent.command}` took effect"
        raise CheckFailed("control.lost", message, "See its log, then send the command again.")
    if is_unread:
        return "the master has not yet read the request"
    health = Health(status, {})
    if sent.command == "terminate":
        return drain.waiting_for()
    if status.state != ("paused" if sent.command == "pause" else "running"):
        return f"the master's state is {quoted(str(status.state))}"
    if sent.command == "pause":
        return drain.waiting_for() if health.workers else None
    is_empty = any(
        any(pool.wants_workers for pool in pools) and not any(pool.workers for pool in pools)
        for pools in health.supervisors.values()
    )
    return "the workers have not started yet" if is_empty else None


def require_instance(status: Status, instance: str | None) -> None:
    if instance is not None and status.instance_id != instance:
        raise OtherInstance(
            "control.instance",
            f"the master is instance {quoted(str(status.instance_id))}, not {quoted(instance)}",
            "It has been replaced. Look at `queen supervisor status`.",
        )


def _require_target(status: Status, instance: str, may_join: bool) -> None:
    if status.is_draining and not may_join:
        message = "the master is already stopping, and accepts no command"
        hint = "`queen supervisor terminate --wait` waits until it has stopped."
        raise NotLive("control.not_live", message, hint)
    if not status.is_draining and (reason := status.why_not_live()):
        hint = "`queen doctor` says what keeps the service down."
        raise NotLive("control.not_live", f"no master is live: {reason}", hint)
    require_instance(status, instance)


def _is_unread(held: Held, sent: Sent) -> bool:
    return sent.nonce is not None and (held.state.read(CONTROL) or {}).get("nonce") == sent.nonce


def _control(sent: Sent, status: Status) -> Document:
    # Our clock may be ahead of the master's, and a control from its future would stop it.
    dated, ttl = (
        min(status.now, field(status.document, "updated_at_epoch", int)),
        status.control_ttl,
    )
    if ttl is None or dated + ttl < status.now + _LEAST_LIFE:
        message = f"the master's heartbeat is {status.now - dated} s old: a command would expire"
        raise NotLive("control.not_live", message, "See its log, and restart its service.")
    return {
        **sent._asdict(),
        "requested_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(dated)),
        "requested_at_epoch": dated,
        "expires_at_epoch": dated + ttl,
    }
