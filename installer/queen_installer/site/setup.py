"""How one app is run on this host, as far as can be told with no file of the app's.

Root may hold this value, as it comes from the service managers, /proc and `stat` alone.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from queen_app.app import LAYOUT_VARIABLES
from queen_app.given import Given, Place, Setting
from queen_app.settings import (
    APP_DIR,
    INSTALL_PATH,
    PIN,
    STATE_DIR,
    TRUSTED_OWNER,
    VERSION,
    Settings,
)
from queen_installer.gate import as_root, hints
from queen_installer.gate.decide import Gate
from queen_installer.master import holder
from queen_installer.master.holder import Holder
from queen_installer.site import releases, services
from queen_installer.site.managers.interface import Service
from queen_installer.site.managers.text import UNKNOWN
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.site.services import Services
from queen_installer.system.paths import ROOT, Writers, administrators, trail, unresolved
from queen_installer.system.users import User
from queen_manifests.errors import SettingsError

_CARRIED: tuple[Setting[object], ...] = (INSTALL_PATH, VERSION, PIN, TRUSTED_OWNER, STATE_DIR)


class SiteOptions(NamedTuple):
    """What the user said. The rest comes from the app's service, and then from the app."""

    user: str | None = None
    php: str | None = None
    # A definition's file, to take in place of the installed one.
    unit: str | None = None
    # Which of the app's services is meant.
    manager: str | None = None
    name: str | None = None


class NewStart(NamedTuple):
    """What a definition that is about to be written will start."""

    link: str
    php: str
    launcher: str


@dataclass(frozen=True)
class Setup:
    gate: Gate
    options: SiteOptions
    # The real folder of the release that is being looked at. It need not be live.
    release: str
    services: Services
    service: Service | None
    # The service's paths are this host's. A file may be meant for another.
    is_here: bool
    # None if root has nobody to run the app as.
    user_name: str | None
    # The service's group and variables count. For root, only if nobody else can edit it.
    is_believed: bool
    # The third users who could have chosen what the service starts. Root then runs none of it.
    strangers: Writers
    new: NewStart | None

    @property
    def caller(self) -> Settings:
        return self.gate.caller

    @property
    def is_installed(self) -> bool:
        """Say whether its service is one of this host's, and not just a file."""
        return self.service is not None and not self.options.unit

    @property
    def believed_variables(self) -> dict[str, str]:
        """Return those that its service defines, if they count."""
        return self.service.environment if self.service and self.is_believed else {}

    @cached_property
    def user(self) -> User:
        group = self.service.group if self.service and self.is_believed else None
        given = Given(self.user_name or "0", "the workers' user (see --user)")
        return given.parsed(lambda name: User.parse(name).in_group(group))

    @property
    def acting_user(self) -> User:
        """Return whom root becomes. Anyone but the workers' user looks, and runs nothing."""
        with suppress(SettingsError):
            return self.user if self.user_name else self.gate.release_owner
        return self.gate.release_owner

    @cached_property
    def link(self) -> str:
        """The path that a deploy switches, even if the definition names one release instead."""
        if self.new:
            return self.new.link
        if (defined := self.service and self.service.command.app) and releases.live_link(defined):
            return defined
        return releases.live_path(self.caller.app, is_declared=bool(self.caller.given(APP_DIR)))

    @property
    def live(self) -> str:
        """The path that the next master will be started in."""
        return (self.service and self.service.command.app) or self.link

    def has_started(self, master: Holder) -> bool:
        service = self.service if self.is_installed else None
        return service is not None and service.runs(master)

    def masters(self) -> list[Holder]:
        """Return the app's masters that this process can see, whatever their state directory."""
        # Anyone can start a process in the app's folder, and have it hold a lock of that name.
        users = {0, self.acting_user.uid, self.gate.folder_owner.uid}
        return [
            each
            for each in holder.all_visible()
            if self.has_started(each)
            or (each.uid in users and releases.runs_app(each, self.release))
        ]


def resolve(gate: Gate, options: SiteOptions) -> Setup:
    found = services.from_file(options.unit) if options.unit else None
    named = found and found.ours[0].command.app
    is_here = not found or bool(named and os.path.isdir(named))
    if found and named and is_here and not as_root.may_believe(*found.ours[0].files):
        is_here = releases.is_same_app(named, gate.caller.app.path)  # It must not choose the app.
    elif named and is_here and not gate.caller.given(APP_DIR):
        gate = gate.in_app(named)
    app = gate.caller.app
    app.require()
    if releases.live_app_below(app):
        raise releases.wrong_folder(app)
    found = found or services.find(app.path, may_control=gate.is_privileged)
    service = next((each for each in found.ours if _is_meant(each, options)), None)

    defined = service.user if service and UNKNOWN not in service.user else None
    # Neither a process, nor a file that is not in force, can make root run the app as root.
    is_hearsay = found.is_by_process or (options.unit and defined in ("root", "0"))
    user = gate.workers_user(
        options.user,
        None if is_hearsay and gate.is_privileged else defined,
        service.files if service else (),
    )
    is_its_user = bool(options.user) or user == defined or not gate.is_privileged
    strangers: Writers = frozenset()
    if service and gate.is_privileged:
        strangers = _strangers(gate, found, service, user, options)
    is_roots = as_root.may_believe(*(service.files if service else ()))
    is_believed = is_its_user and is_roots and not strangers
    if service and is_believed:
        service.variables()  # They may be in a file that only root can read.
    return Setup(
        gate, options, app.path, found, service, is_here, user, is_believed, strangers, None
    )


def carried(settings: Settings) -> dict[str, str]:
    """Return the caller's options and variables that a service must be given too."""
    found = {name: settings.environ.get(name, "").strip() for name in LAYOUT_VARIABLES}
    for setting in _CARRIED:
        if given := settings.given(setting):
            is_typed_path = setting is INSTALL_PATH and given.source is Place.OPTION
            text = str(given.value)
            found[setting.variable] = unresolved(text) if is_typed_path else text
    return {name: value for name, value in found.items() if value}


def _strangers(
    gate: Gate, found: Services, service: Service, user: str | None, options: SiteOptions
) -> Writers:
    """Return who could choose what root would run as `user`, and cannot replace the app anyway."""
    app, uid = gate.caller.app.path, None
    with suppress(ValueError):
        uid = User.parse(user or "0").uid
    admins = (0, hints.typist()) if options.unit else (0,)
    choosers = ROOT.union(*(trail(file).writers_besides(*admins) for file in service.files))
    if found.is_by_process and service.uid:  # Anyone's service can start a process in this app.
        choosers |= {service.uid}
    if options.unit or service.uid != uid:  # Else the service itself runs these as that user.
        insiders = (0, gate.release_owner.uid, uid or 0)
        for path in _deciding_paths(service, options.php, app):
            choosers |= trail(path).writers_besides(*insiders) - administrators()
    return choosers - ROOT - {uid} - trail(app).writers


def _deciding_paths(service: Service, php: str | None, app: str) -> list[str]:
    """Return a definition's programs, the folders of its PATH, and the files of its variables."""
    command = service.command
    search = service.environment["PATH"] if as_root.may_believe(*service.files) else SERVICE_PATH
    folders = [os.path.join(app, folder) for folder in search.split(":")]
    names = [] if php and "/" in php else [php or command.php or "php"]  # Else root chose the file.
    # For a launcher inside the definition's app, this release's is run.
    if command.launcher and not command.launcher.startswith(f"{command.app}/"):
        names.append(command.launcher)
    programs = [
        os.path.join(folder, name)
        for name in names
        for folder in ([app] if "/" in name else folders)
    ]
    return [*programs, *folders, *service.variable_files()]


def _is_meant(service: Service, options: SiteOptions) -> bool:
    return options.manager in (None, service.manager) and options.name in (None, service.name)
