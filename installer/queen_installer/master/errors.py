"""The refusals that a caller may wait out, or must tell apart."""

from queen_manifests.errors import CheckFailed


class NoStatus(CheckFailed):
    """No master has left its status."""


class StateBusy(CheckFailed):
    """Another process holds `control.lock`."""


class StateDenied(CheckFailed):
    """The state directory is another user's."""


class StateMalformed(CheckFailed):
    """A file in the state directory cannot be read."""


class OtherInstance(CheckFailed):
    """The master is not the instance that was named."""


class ControlPending(CheckFailed):
    """The master has not yet read an earlier control."""
