"""One app on this host, with its own files, as the workers' user sees it.

`service`, `restart` and `doctor` all get this value from `as_workers`, and none changes it.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TypeVar

from queen_app.app import App
from queen_app.beliefs import ANYTHING
from queen_app.settings import STATE_DIR, Settings
from queen_installer.gate import as_root
from queen_installer.gate.child import Child, Link
from queen_installer.master.operate import Master
from queen_installer.site import probe
from queen_installer.site.managers.interface import Service
from queen_installer.site.managers.tool import SERVICE_PATH
from queen_installer.site.runner import Runner
from queen_installer.site.setup import Setup, carried
from queen_installer.system.paths import unresolved
from queen_installer.system.reporter import Reporter
from queen_manifests.documents import Document, field
from queen_manifests.errors import QueenError, SettingsError

T = TypeVar("T")


@dataclass(frozen=True)
class Site(Setup):
    php: str
    # What the master starts with.
    environ: dict[str, str]
    reporter: Reporter

    @property
    def can_act(self) -> bool:
        """Say whether this process is the workers' user, and so may run the app."""
        return self.user_name is not None and self.user.is_me and not self.strangers

    @cached_property
    def settings(self) -> Settings:
        """As the service will find them."""
        beliefs = as_root.beliefs()
        if self.user_name:  # What it finds is then for that user alone to act on.
            beliefs = beliefs._replace(vet=ANYTHING.vet, withheld=())
        with suppress(SettingsError):  # A definition may be printed for a user who is not here yet.
            beliefs = ANYTHING if self.can_act else beliefs
        return probe.as_found(self.release, self.environ, beliefs=beliefs)

    @property
    def app(self) -> App:
        return self.settings.app

    @property
    def runner(self) -> Runner:
        return Runner(self.release, self.user, self.php, self.user.login_variables | self.environ)

    @cached_property
    def launcher(self) -> str | None:
        """What the service would start, were this release live. None if no definition says."""
        command = self.service.command if self.service and self.is_here else None
        named = self.new.launcher if self.new else command.launcher if command else None
        if not named or "/" not in named:
            return named and (shutil.which(named, path=self.environ["PATH"]) or named)
        top = self.new.link if self.new else command and command.app
        if top and named.startswith(f"{top}/"):
            named = os.path.join(self.release, os.path.relpath(named, top))
        return os.path.join(os.path.realpath(os.path.dirname(named)), os.path.basename(named))

    @cached_property
    def state_dir(self) -> str:
        is_asked = self.caller.given(STATE_DIR) and not self.new
        return probe.state_directory(
            self.caller if is_asked else self.settings, is_asked=bool(is_asked)
        )

    @cached_property
    def master(self) -> Master:
        """The one in that state directory, whether or not it runs."""
        return self.master_in(self.state_dir)

    def masters_elsewhere(self) -> list[Master]:
        """Return the app's masters that were started with another state directory."""
        here = os.path.realpath(self.state_dir)
        return [self.master_in(each.state_dir) for each in self.masters() if each.state_dir != here]

    def master_in_charge(self) -> Master:
        """Just after the state directory has moved, the running master is still in the old one."""
        if self.master.running():
            return self.master
        return next(iter(self.masters_elsewhere()), self.master)

    def master_in(self, state_dir: str) -> Master:
        return probe.master_in(state_dir, self.release, self.has_started, self.reporter)


def as_workers(
    setup: Setup,
    work: Callable[[Site], Document],
    parse: Callable[[Document], T],
    reporter: Reporter,
) -> T:
    """Do `work` as the workers' user. It may ask root about the app's own services, and no more."""

    def begin(link: Link) -> Document:
        _ask_through(link, setup)
        return work(_site(setup, link.reporter))

    return setup.gate.run_as(
        setup.acting_user,
        begin,
        parse,
        reporter,
        lambda asked: _service_in(asked, setup).answer(asked),
    )


def to_its_end(site: Site, work: Callable[[Site], Document]) -> Document:
    """Do `work` in a child that Ctrl-C, a closed terminal and our own death do not stop."""

    def begin(link: Link) -> Document:
        _ask_through(link, site)
        return work(replace(site, reporter=link.reporter))

    def pass_on(question: Document) -> Document:
        service = _service_in(question, site)
        return (service.ask or service.answer)(question)

    return Child(begin, outlives_us=True).result(dict, site.reporter, pass_on)


def _ask_through(link: Link, setup: Setup) -> None:
    for number, service in enumerate(setup.services.ours):
        service.ask = partial(lambda at, question: link.ask({**question, "service": at}), number)


def _service_in(question: Document, setup: Setup) -> Service:
    if not 0 <= (number := field(question, "service", int)) < len(setup.services.ours):
        raise ValueError("it asked about another app's service")
    return setup.services.ours[number]


def _site(setup: Setup, reporter: Reporter) -> Site:
    """Go by the definition. Where that does not say all, this user's own running master does."""
    service, asked = setup.service, setup.options.php
    here = service if setup.is_here else None
    php = setup.new.php if setup.new else asked and (unresolved(asked) if "/" in asked else asked)
    php = php or (here.command.php if here else None)
    shared = (getattr(setup, each.name) for each in fields(Setup))
    site = Site(*shared, php or "php", _environment(setup), reporter)  # type: ignore[call-arg]
    is_told = (
        service.command.runs_a_master and not any(service.unknowns()) if service else setup.new
    )
    with suppress(QueenError):  # A check says what is wrong with the state directory.
        if not is_told and site.can_act and (master := site.master.holder()):
            return replace(
                site, php=php or master.php or "php", environ=master.environ | site.environ
            )
    return site


def _environment(setup: Setup) -> dict[str, str]:
    caller, service = setup.caller, setup.service
    defined = setup.believed_variables
    if setup.new:  # The app itself must name its state directory, or a cached config would not.
        found = {"PATH": SERVICE_PATH} | defined | carried(caller)
        return {name: value for name, value in found.items() if name != STATE_DIR.variable}
    if service and setup.is_here:
        # A service gets nothing of this shell's, and --state-dir only says where to look.
        typed = Settings({**caller.options, STATE_DIR.name: None}, {})
        return {"PATH": SERVICE_PATH} | defined | carried(typed)
    own = {} if service else dict(caller.environ)
    return {"PATH": caller.environ.get("PATH", SERVICE_PATH)} | own | carried(caller) | defined
