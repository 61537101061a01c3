"""All that the rest of the program knows of a service manager, and of one of its services."""

from __future__ import annotations

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from queen_installer.master.holder import Holder
from queen_installer.master.timing import Timing, stop_deadline
from queen_installer.site.managers.command import StartCommand
from queen_installer.site.managers.text import UNKNOWN
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.system.logs import last_lines
from queen_installer.system.users import User
from queen_manifests.codes import Code
from queen_manifests.documents import Document, field
from queen_manifests.errors import SettingsError, quoted

_DRAINING_SIGNALS = ("TERM", "INT", "HUP", "15", "2", "1")
_LARGEST = 2**32
MASK = "***"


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
    main_pid: int | None = None
    # A unit that has not finished starting, and that its next start would wait for.
    waits_for: str | None = None
    # Why the manager would refuse its files at its own next start.
    refusal: str | None = None


class Opened(NamedTuple):
    """A file that a definition has its manager open as root."""

    # Where it says so.
    file: str
    key: str
    path: str
    is_log: bool


class Plan(NamedTuple):
    """A new definition. Its paths keep their symlinks, so that each start follows `current`."""

    name: str
    user: str
    app: str
    launcher: str
    # The Python that starts the launcher, if that is ours.
    python: str | None
    php: str
    # What to set beside the variables that it has. None takes one out.
    variables: dict[str, str | None]
    # Where engines are, and the folders outside the site that its releases share.
    trees: tuple[str, ...]
    shared: tuple[str, ...]
    state_dir: str
    root_may_make_state: bool
    grace: int
    # None leaves a sandbox as it is.
    hardened: bool | None
    writable: tuple[str, ...]
    # The definition that this one takes the place of.
    existing: Service | None
    # Keys of that one which are not to be kept.
    dropped: tuple[str, ...]
    # Root is installing it. Otherwise it is to be printed, or pasted.
    is_by_root: bool
    # It is only to be shown, perhaps in a deploy's log.
    is_masked: bool = False

    @property
    def hides_kept_lines(self) -> bool:
        """Variables are always masked. Other lines are if not everyone may read the old file."""
        return self.is_masked and self.existing is not None and self.existing.is_private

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
    group: str | None = None
    start_command: str
    log_command: str
    # What to run once its file has been edited.
    reload_steps: str
    # Where its output goes, if that is a file.
    log_file: str | None = None
    # Puts a question to the process that may be root, which gives it to `answer`.
    ask: Callable[[Document], Document] | None = None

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

    @property
    def is_private(self) -> bool:
        return not os.stat(self.files[0]).st_mode & stat.S_IROTH

    def runs(self, master: Holder) -> bool:
        """A process can set supervisord's variables itself, but it cannot choose its real user."""
        return self.uid == master.uid and self._has_started(master)

    def activity(self) -> Activity | None:
        """Return None if the manager answers only root."""
        found = field(self._asked("activity"), "found", list)
        return Activity(*found) if found else None

    def log(self, since: float) -> list[str]:
        """Return its last lines, if they can be read. Root never opens a log's file."""
        if self.log_file:
            return last_lines(self.log_file, since)
        return field(self._asked("journal", int(since)), "found", list)

    def objections_on_this_host(self, timing: Timing) -> Iterator[Objection]:
        """Say why it would not start, for the files and the other services that it depends on."""
        found = field(self._asked("host", min(timing.grace[0], _LARGEST)), "found", list)
        return (Objection(*each) for each in found)

    def answer(self, question: Document) -> Document:
        """Answer one of the three questions that may need root. Each takes only a number."""
        about, number = field(question, "about", str), field(question, "number", int)
        if about not in ("activity", "journal", "host") or not 0 <= number <= _LARGEST:
            raise ValueError("it asked a question that is not one of ours")
        if about == "activity":
            return {"found": [*(self._activity() or ())]}
        if about == "journal":
            return {"found": self._journal(number)}
        return {"found": [[*each] for each in self._host_objections(Timing("the app's", number))]}

    def _asked(self, about: str, number: int = 0) -> Document:
        return (self.ask or self.answer)({"about": about, "number": number})

    def lost_outside(self) -> list[str]:
        """Name what it gives its jobs that they would lack outside it, unless that is harmless."""
        if not self.command.runs_a_master:
            return ["a script in its command"]
        return [
            *(f"{word} in its command" for word in self.command.additions),
            *self._unknown_keys(),
        ]

    @abstractmethod
    def _unknown_keys(self) -> list[str]: ...

    @abstractmethod
    def opened_by_root(self) -> Iterator[Opened]: ...

    @abstractmethod
    def variables(self) -> dict[str, str]: ...

    def variable_files(self) -> list[str]:
        """Return each path, beside its own files, from which it takes variables."""
        return []

    @abstractmethod
    def unknowns(self) -> Iterator[str]:
        """Say what only the manager, or only root, can tell of it."""

    @abstractmethod
    def objections(self, timing: Timing) -> Iterator[Objection]:
        """Say why a stop would cut a job short, or the master would not come back."""

    @abstractmethod
    def _host_objections(self, timing: Timing) -> Iterator[Objection]: ...

    @abstractmethod
    def why_no_next_master(self) -> Objection | None:
        """Would it start another after this one has exited with 0?"""

    @abstractmethod
    def restart_delay(self, *, was_up: bool) -> float: ...

    @abstractmethod
    def makes(self, state_dir: str) -> bool: ...

    @abstractmethod
    def _has_started(self, process: Holder) -> bool: ...

    @abstractmethod
    def is_main_process(self, process: Holder) -> bool:
        """Is it the process that the manager signals, and whose exit it notices?"""

    @abstractmethod
    def _activity(self) -> Activity | None: ...

    @abstractmethod
    def _journal(self, since: int) -> list[str]: ...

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
    # Its definitions can make a state directory with root's rights.
    makes_state = False

    @abstractmethod
    def survey(self, *, may_control: bool) -> Survey:
        """Return all its services, or none if it is not on this host."""

    @abstractmethod
    def read(self, file: str, data: bytes) -> list[Service]:
        """Read a file that need not be installed. Return nothing for another manager's."""

    @abstractmethod
    def render(self, plan: Plan) -> str:
        """Keep whatever else the existing definition says, or refuse it by name."""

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
