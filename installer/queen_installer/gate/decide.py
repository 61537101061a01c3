"""Decide whom root becomes. Until then it stats and reads links, and reads no file of the app."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from queen_app.given import Given
from queen_app.settings import APP_DIR, INSTALL_PATH, Settings
from queen_installer.gate import as_root, drop, hints
from queen_installer.gate.variables import keep_only_our_variables
from queen_installer.system import verbose
from queen_installer.system.paths import ROOT, only_root_writes, trail, writers_of
from queen_installer.system.reporter import Reporter
from queen_installer.system.users import User, names_of
from queen_manifests.documents import Document
from queen_manifests.errors import ForeignSetting, SettingsError

if TYPE_CHECKING:
    from queen_installer.gate.child import Answer, Work

T = TypeVar("T")


class Gate:
    """One command's way through the gate. Anyone but root passes through it unchanged."""

    def __init__(
        self,
        options: Mapping[str, str | None],
        preload: Callable[[Settings], None] = lambda _: None,
    ) -> None:
        """`preload` reads what the command will need, and only root may be able to read."""
        # Whether this process can change services and be other users, until it becomes one.
        self.is_privileged = drop.is_root()
        if self.is_privileged:
            keep_only_our_variables()
        self._options, self._preload = options, preload
        # For the caller's own options and variables, and for the app's path.
        self.caller = Settings(options, os.environ, on_found=verbose.show_source)

    def in_app(self, folder: str) -> Gate:
        return Gate({**self._options, APP_DIR.name: folder}, self._preload)

    def settings(self) -> Settings:
        """Return the settings that this process may believe, as the user that it now is."""
        found = Settings(self._options, os.environ, as_root.beliefs(), verbose.show_source)
        if found.app.path != self.caller.app.path and drop.is_root():
            raise self._moved()
        return found

    def for_release(self, destination: str | None = None) -> Settings:
        """Become the release's owner, unless the caller named a `destination` outside it."""
        if drop.is_root():
            app, way = self.caller.app, trail(destination or "/")
            is_roots = (there := way.entries.get(way.real)) is not None and there.st_uid == 0
            if destination is None or (app.is_app and app.path in way.entries and not is_roots):
                self.become(self.release_owner)
        return self.settings()

    def for_existing_tree(self) -> Settings:
        """Become the owner of a tree that the caller named, or else the release's owner."""
        if (tree := self.named_tree) is None:
            return self.for_release()
        way = trail(tree)
        if (top := way.entries.get(way.real)) and way.redirectors <= ROOT | {top.st_uid}:
            self.become(User.of(top.st_uid))
            return self.settings()
        return self.for_release(tree)

    def for_owner(self, owner: User, tree: Callable[[Settings], str] | None) -> Settings:
        """Become `--owner`. First make the `tree`'s top for them, if nobody else chose its path."""
        if not drop.is_root():
            hint = "Run as root, or leave it out."
            raise Given("", "--owner").invalid("only root can install for another user", hint)
        drop.require_able_to_become(owner)
        if tree and (self.named_tree or only_root_writes(self.caller.app.path)):
            with suppress(ForeignSetting):  # Then they try.
                path = tree(self.settings())
                if os.path.isdir(os.path.dirname(path)) and trail(path).redirectors <= ROOT:
                    as_root.make_folder_for(owner, path, 0o755)
        self.become(owner)
        return self.settings()

    def workers_user(
        self, asked: str | None, defined: str | None, files: Collection[str]
    ) -> str | None:
        """Return who runs the app, or None if root has nobody to run it as.

        `defined` is the user of a definition that names this app, and is made of `files`.
        """
        if asked or (defined and (not self.is_privileged or only_root_writes(*files))):
            return asked or defined
        uid = self._owners[0] if self.is_privileged else os.geteuid()
        return User.of(uid).name if uid or not self.is_privileged else None

    @property
    def named_tree(self) -> str | None:
        """Return the install path, if the caller named one."""
        return self.caller.install_path() if self.caller.given(INSTALL_PATH) else None

    @property
    def release_owner(self) -> User:
        return User.of(self._owners[1])

    @property
    def folder_owner(self) -> User:
        return User.of(self._owners[0])

    def become(self, user: User) -> None:
        """Go on as `user`, for good."""
        if drop.is_root() and user.uid:
            self._load()
            verbose.say(f"acting as {user.name}")
            drop.become(user)
            self.is_privileged = False

    def run_as(
        self,
        user: User,
        work: Work,
        parse: Callable[[Document], T],
        reporter: Reporter,
        answer: Answer | None = None,
    ) -> T:
        """Have a child do `work` as `user`, and stay root. With nobody to become, just do it."""
        from queen_installer.gate.child import Child, Link, no_questions  # A probe pays for it.

        if not (drop.is_root() and user.uid):
            return parse(work(Link(reporter, answer or no_questions)))
        self._load()
        return Child(work, user).result(parse, reporter, answer or no_questions)

    @cached_property
    def _owners(self) -> tuple[int, int]:
        """Return the owners of the app's folder and of its release, from one walk to both."""
        app = self.caller.app
        app.require()
        named, entries = trail(app.as_given), trail(vendor := f"{app.path}/vendor").entries
        folder = entries.get(app.path)
        if named.real != app.path or folder is None or not stat.S_ISDIR(folder.st_mode):
            raise self._moved()
        replacers = {each.st_uid for each in named.up_to(app.path).entries.values()}
        strangers = frozenset(named.links.values()) - replacers - {hints.typist()}
        if strangers and drop.is_root():
            raise SettingsError(
                "settings.app_dir",
                f"{app.as_given} leads to {app.path} by a symlink that {names_of(strangers)} made, "
                "who does not own that app",
                "If that is the app that you mean, name its real path with --app-dir.",
            )
        entry = entries.get(os.path.normpath(vendor), folder)
        # Moving a folder here takes the right to write it. Anyone's file can be moved without.
        is_doubtful = not stat.S_ISDIR(entry.st_mode) and entry.st_uid not in (0, folder.st_uid)
        if is_doubtful and writers_of(folder) != ROOT and drop.is_root():
            raise SettingsError(
                "settings.app_dir",
                f"{vendor} is not a folder, and belongs to {User.of(entry.st_uid).name}, who does "
                "not own that app",
                "Make it a folder, or a symlink of the app's owner.",
            )
        return folder.st_uid, entry.st_uid

    def _load(self) -> None:
        preload, self._preload = self._preload, lambda _: None
        preload(self.caller)

    def _moved(self) -> SettingsError:
        message = f"{self.caller.app.as_given} was moved or relinked as this command began"
        return SettingsError("settings.app_dir", message, "Run this again.")
