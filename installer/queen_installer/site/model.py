"""One app on this host, resolved once. `service`, `restart` and `doctor` all ask this value."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from queen_app.app import LAYOUT_VARIABLES, App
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
from queen_installer.gate import root
from queen_installer.master import holder
from queen_installer.master.errors import AS_THE_WORKERS, StateDenied
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master
from queen_installer.site import probe, releases, services
from queen_installer.site.managers.interface import Service
from queen_installer.site.managers.text import UNKNOWN
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.site.runner import Runner
from queen_installer.site.services import Services
from queen_installer.system.paths import unresolved
from queen_installer.system.reporter import SILENT, Reporter
from queen_installer.system.users import User, can_act_as, is_root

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


@dataclass(frozen=True)
class Site:
    caller: Settings
    options: SiteOptions
    # The real folder of the release that is being looked at. It need not be live.
    release: str
    services: Services
    service: Service | None
    user_name: str
    php: str
    # What the master starts with.
    environ: dict[str, str]
    # As the definition names it. None if no definition says.
    named_launcher: str | None
    reporter: Reporter

    @property
    def is_installed(self) -> bool:
        """Is its service one of this host's, and not just a file?"""
        return self.service is not None and not self.options.unit

    @cached_property
    def settings(self) -> Settings:
        """As the service will find them."""
        return probe.as_found(self.release, self.environ)

    @property
    def app(self) -> App:
        return self.settings.app

    @cached_property
    def user(self) -> User:
        return Given(self.user_name, "the workers' user (see --user)").parsed(User.parse)

    @property
    def runner(self) -> Runner:
        return Runner(self.release, self.user, self.php, self.user.login_variables | self.environ)

    @cached_property
    def link(self) -> str:
        """The path that a deploy switches, even if the definition names one release instead."""
        if (defined := self.service and self.service.command.app) and releases.live_link(defined):
            return defined
        return releases.live_path(self.caller.app, is_declared=bool(self.caller.given(APP_DIR)))

    @property
    def live(self) -> str:
        """The path that the next master will be started in."""
        return (self.service and self.service.command.app) or self.link

    @cached_property
    def launcher(self) -> str | None:
        """What the service would start, were this release live."""
        named = self.named_launcher
        if named and "/" not in named:
            return shutil.which(named, path=self.environ["PATH"]) or named
        for top in (self.service and self.service.command.app, self.release):
            if named and top and named.startswith(f"{top}/"):
                return os.path.join(self.release, os.path.relpath(named, top))
        return named

    @cached_property
    def state_dir(self) -> str:
        return probe.state_directory(self.caller, self.environ)

    @cached_property
    def master(self) -> Master:
        """The one in that state directory, whether or not it runs."""
        return self._master_in(self.state_dir)

    def masters_elsewhere(self) -> list[Master]:
        """Return the app's masters that were started with another state directory."""
        here = os.path.realpath(self.state_dir)
        # Anyone can start a process in the app's folder, and have it hold a lock of that name.
        users = {0, self.user.uid, os.stat(self.release).st_uid}
        return [
            self._master_in(each.state_dir)
            for each in holder.all_visible()
            if each.state_dir != here
            and (
                self.has_started(each) or (each.uid in users and releases.runs_app(each, self.app))
            )
        ]

    def master_in_charge(self) -> Master:
        """Just after the state directory has moved, the running master is still in the old one."""
        return (
            self.master
            if self.master.running()
            else next(iter(self.masters_elsewhere()), self.master)
        )

    def has_started(self, master: Holder) -> bool:
        service = self.service if self.is_installed else None
        return service is not None and services.has_started(service, master)

    def _master_in(self, state_dir: str) -> Master:
        return probe.master_in(state_dir, self.app, self.has_started, self.reporter)


def resolve(caller: Settings, options: SiteOptions, reporter: Reporter = SILENT) -> Site:
    found = services.from_file(options.unit) if options.unit else None
    named = found and found.ours[0].command.app
    is_here = bool(named and os.path.isdir(named))
    if found and named and is_here and not root.takes_from(found.ours[0].files):
        is_here = releases.is_same_app(App(named, {}), caller.app)  # It must not choose the app.
    elif named and is_here and not caller.given(APP_DIR):
        caller = probe.as_found(named, caller.environ, caller.options)
    app = caller.app
    app.require()
    if releases.live_app_below(app):
        raise releases.wrong_folder(app)
    found = found or services.find(app)
    service = next((each for each in found.ours if _is_meant(each, options)), None)
    # A file may be meant for another host, where its paths are.
    here = service if not options.unit or is_here else None

    if here:
        # A service gets nothing of this shell's, and --state-dir only says where to look.
        typed = {**caller.options, STATE_DIR.name: None}
        environ = here.environment | carried(probe.as_found(app.path, {}, typed))
    else:
        environ = {"PATH": caller.environ.get("PATH", SERVICE_PATH)} | carried(caller)
        environ |= service.environment if service else {}
    defined = service.user if service and UNKNOWN not in service.user else None
    if is_root() and (found.is_by_process or (options.unit and defined in ("root", "0"))):
        defined = None  # Neither a process, nor a file that is not in force, decides for root.
    as_service = probe.as_found(app.path, environ).app
    user = root.app_user(as_service, options.user, defined, service.files if service else ())
    php = options.php and (unresolved(options.php) if "/" in options.php else options.php)
    php = php or (here and here.command.php) or "php"
    launcher = here.command.launcher if here else None
    return Site(caller, options, app.path, found, service, user, php, environ, launcher, reporter)


def as_its_master_runs(site: Site) -> Site:
    """Where no definition says all of how the app is run, an ordinary user's own master does."""
    service = site.service
    if service and service.command.runs_a_master and not any(service.unknowns()):
        return site
    if not (service or is_root()):
        environ = site.environ | {**site.caller.environ}
        site = replace(site, user_name=User.of(os.geteuid()).name, environ=environ)
    seen = site.master.running() if can_act_as(site.user) else None
    if not (master := seen.holder if seen else None):
        return site
    if not is_root():
        php = (service and service.command.php) or master.php or "php"
        return replace(site, php=php, environ=master.environ | site.environ)
    if master.uid != site.user.uid:
        message = f"root would check the app as {site.user.name}, who does not run its master"
        raise StateDenied("state.denied", message, AS_THE_WORKERS)
    return site


def carried(settings: Settings) -> dict[str, str]:
    """Return the caller's options and variables that a service must be given too."""
    found = {name: settings.environ.get(name, "").strip() for name in LAYOUT_VARIABLES}
    for setting in _CARRIED:
        if given := settings.given(setting):
            is_typed_path = setting is INSTALL_PATH and given.source is Place.OPTION
            text = str(given.value)
            found[setting.variable] = unresolved(text) if is_typed_path else text
    return {name: value for name, value in found.items() if value}


def _is_meant(service: Service, options: SiteOptions) -> bool:
    return options.manager in (None, service.manager) and options.name in (None, service.name)
