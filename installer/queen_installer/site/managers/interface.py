"""All that the rest of the program knows of a service manager, and of one of its services."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from queen_app.settings import Settings
from queen_installer.master.holder import Holder
from queen_installer.master.timing import Timing, stop_deadline
from queen_installer.site.managers.command import StartCommand
from queen_installer.site.managers.text import UNKNOWN
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.system.users import User
from queen_manifests.codes import Code
from queen_manifests.errors import SettingsError, quoted

_DRAINING_SIGNALS = ("TERM", "INT", "HUP", "15", "2", "1")


class Objection(NamedTuple):
    # With no code it is only worth a note.
    code: Code | None
    message: str
    fix: str


class Activity(NamedTuple):
    # In the manager's own words.
    state: str
    # It has no process, and the manager will not start one by itself.
    is_stopped: bool
    # Its file has changed since the manager read it.
    is_stale: bool = False
    is_enabled: bool = True


class Plan(NamedTuple):
    """A new definition. Its paths keep their symlinks, so that each start follows `current`."""

    name: str
    user: str
    app: str
    launcher: str
    php: str
    # What to set beside the variables that it has. None takes one out.
    variables: dict[str, str | None]
    # As the service will find them.
    settings: Settings
    state_dir: str
    root_may_make_state: bool
    grace: int
    # None leaves a sandbox as it is.
    hardened: bool | None
    writable: tuple[str, ...]
    # The definition that this one takes the place of.
    existing: Service | None
    # Root is installing it. Otherwise it is to be printed, or pasted.
    is_by_root: bool

    @property
    def arguments(self) -> list[str]:
        return ["--php", self.php, "--artisan", os.path.join(self.app, "artisan")]

    @property
    def stop_deadline(self) -> int:
        return stop_deadline(self.grace)


class Service(ABC):
    """One definition, as it is in force. The methods that change it need root."""

    manager: str
    name: str
    # Its own file, then any that add to it.
    files: list[str]
    command: StartCommand
    user: str
    start_command: str
    log_command: str
    # What to run once its file has been edited.
    reload_steps: str

    @property
    def environment(self) -> dict[str, str]:
        """What the master starts with, as far as it can be known. None of it is the caller's."""
        known = {name: value for name, value in self.variables().items() if UNKNOWN not in value}
        return {"PATH": SERVICE_PATH, **known}

    @property
    def uid(self) -> int | None:
        with suppress(ValueError):
            return User.parse(self.user).uid
        return None

    @property
    def install_command(self) -> str:
        return f"sudo queen service {self.manager} --install"

    @abstractmethod
    def variables(self) -> dict[str, str]: ...

    @abstractmethod
    def unknowns(self) -> Iterator[str]:
        """Say what only the manager, or only root, can tell of it."""

    @abstractmethod
    def objections(self, timing: Timing) -> Iterator[Objection]:
        """Say why a stop would cut a job short, or the master would not come back."""

    @abstractmethod
    def objections_on_this_host(self, timing: Timing) -> Iterator[Objection]:
        """The same, of the files and the other services that it depends on."""

    @abstractmethod
    def why_no_next_master(self) -> Objection | None:
        """Would it start another after this one has exited with 0?"""

    @abstractmethod
    def restart_delay(self, *, was_up: bool) -> float: ...

    @abstractmethod
    def makes(self, state_dir: str) -> bool: ...

    @abstractmethod
    def has_started(self, process: Holder) -> bool: ...

    @abstractmethod
    def is_main_process(self, process: Holder) -> bool:
        """Is it the process that the manager signals, and whose exit it notices?"""

    @abstractmethod
    def activity(self) -> Activity | None:
        """Return None if the manager answers only root."""

    @abstractmethod
    def log(self, since: float, user: User) -> list[str]:
        """Return its last lines, if they can be read. A file is read as the workers' `user`."""

    @abstractmethod
    def drains_at_a_stop(self, timing: Timing) -> bool:
        """Is it certain that the manager's own stop lets jobs finish?"""

    @abstractmethod
    def require_own_file(self) -> None:
        """Refuse one that cannot be changed without changing other services."""

    @abstractmethod
    def restart(self, seconds: float) -> None: ...

    @abstractmethod
    def stop(self, seconds: float) -> None:
        """Also see to it that it does not start at a reboot."""

    @abstractmethod
    def removable_files(self) -> list[str]: ...

    @abstractmethod
    def forget(self) -> None:
        """Have the manager notice that its files have gone."""


class Survey(NamedTuple):
    services: list[Service]
    # Why there may be others.
    unknowns: list[str]


class Manager(ABC):
    name: str
    # Hosts such as Forge let a user with no root paste a definition into their panel.
    takes_a_paste = False

    @abstractmethod
    def survey(self) -> Survey:
        """Return all its services, or none if it is not on this host."""

    @abstractmethod
    def read(self, file: str, data: bytes) -> list[Service]:
        """Read a file that need not be installed. Return nothing for another manager's."""

    @abstractmethod
    def render(self, plan: Plan) -> str:
        """Keep whatever else the existing definition says, or refuse it by name."""

    @abstractmethod
    def makes_state(self, plan: Plan) -> bool:
        """Would that definition make its state directory with root's rights?"""

    @abstractmethod
    def require_usable(self, plan: Plan) -> None: ...

    @abstractmethod
    def file_for(self, plan: Plan) -> str: ...

    @abstractmethod
    def companions(self, plan: Plan) -> dict[str, str]:
        """Return the other files that let jobs finish at a shutdown, with their text."""

    @abstractmethod
    def prepare(self, plan: Plan) -> None:
        """Make what the definition needs to be there before it is."""

    @abstractmethod
    def load(self, plan: Plan) -> Service:
        """Have the manager read what was written. That stops no master."""

    def is_installed_as(self, plan: Plan) -> bool:
        """Does a pasted definition say what the plan does? The panel may add more."""
        return False


def foreign(message: str, remedy: str) -> SettingsError:
    return SettingsError("service.foreign", message, f"{remedy}, and run this again.")


def require_plain_command(file: str, additions: Iterable[str]) -> None:
    if lost := ", ".join(additions):
        message = f"the command in {file} has {lost}, which a new definition would lose"
        raise foreign(message, "Take that out of the command")


def bad_signal(key: str, name: str) -> str | None:
    if name.upper().removeprefix("SIG") in _DRAINING_SIGNALS:
        return None
    return f"{key} is {quoted(name)}, at which the master does not let jobs finish"


def short_deadline(key: str, text: str, seconds: float | None, timing: Timing) -> str | None:
    grace, origin = timing.grace
    if seconds is None:
        return f"{key} is {quoted(text)}, which is not a time"
    if seconds > grace:
        return None
    return f"{key} is {text}, not above shutdown_grace {grace} ({origin}), so a stop kills jobs"
