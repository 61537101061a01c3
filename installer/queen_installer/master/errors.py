"""The refusals that a caller may wait out, or must tell apart."""

from __future__ import annotations

from queen_manifests.errors import CheckFailed, QueenError

AS_THE_WORKERS = "Run this as the user that runs the workers."


class NoStatus(CheckFailed):
    """No master has left its status."""


class StateBusy(CheckFailed):
    """Another process holds `control.lock`."""


class StateDenied(CheckFailed):
    """The state directory is another user's, or the service is."""


class StateMalformed(CheckFailed):
    """A file in the state directory cannot be read."""


class OtherInstance(CheckFailed):
    """The master is not the instance that was named."""


class OtherApp(CheckFailed):
    """The master in this state directory is another app's."""


class NotLive(CheckFailed):
    """There is no live master to take a control."""


class ControlPending(CheckFailed):
    """The master has not yet read an earlier command."""


class NoService(QueenError):
    """The app has no service and no master, as at a first deploy."""

    exit_code = 3
