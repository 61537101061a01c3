"""The refusals that a caller may wait out, or must tell apart."""

from __future__ import annotations

from queen_installer.system.users import User
from queen_manifests.errors import CheckFailed


class NoStatus(CheckFailed):
    """No master has left its status."""


class StateBusy(CheckFailed):
    """Another process holds `control.lock`."""


class StateDenied(CheckFailed):
    """The state directory is another user's, or the service is."""

    user: User | None = None

    @classmethod
    def use(cls, user: User, message: str) -> StateDenied:
        error = cls("state.denied", message, f"Run this as {user.name}, or as root.")
        error.user = user
        return error


class StateMalformed(CheckFailed):
    """A file in the state directory cannot be read."""


class OtherInstance(CheckFailed):
    """The master is not the instance that was named."""


class OtherApp(CheckFailed):
    """The master in this state directory is another app's."""


class NotLive(CheckFailed):
    """There is no live master to take a control."""


class AppFailed(CheckFailed):
    """One of the app's programs could not be run, or failed."""


class NotReady(CheckFailed):
    """No master of this release has ready workers. `is_live` says whether there is one at all."""

    def __init__(self, cause: str, is_live: bool) -> None:
        message = f"this release's workers are not ready: {cause}"
        super().__init__("check.not_ready", message, "See the service's log for the cause.")
        self.is_live = is_live


class OtherRelease(NotReady):
    """The service has started a master of another release."""

    def __init__(self, running: str, wanted: str) -> None:
        super().__init__(f"the master runs {running}, not {wanted}", is_live=True)
        self.hint = (
            "Its workers are running. Make this release the live one, or have the service start "
            "the app through the link to the live one. Then run this again."
        )


class ControlPending(CheckFailed):
    """The master has not yet read an earlier control."""
