"""Settle where an installed service keeps its state, and have the app itself name that place.

A variable in the definition would not do: a cached configuration does not see it.
"""

from __future__ import annotations

import os
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from queen_app.settings import STATE_DIR
from queen_installer.master import directory
from queen_installer.site import probe, state_dir
from queen_installer.site.model import Site
from queen_installer.site.service.changes import Changes
from queen_installer.site.service.env_file import EnvAddition
from queen_installer.system.users import acting_as
from queen_manifests.errors import SettingsError


class StateSetup(NamedTuple):
    site: Site
    # As the app will name it.
    path: str


def set_up_state_directory(site: Site, changes: Changes) -> StateSetup:
    is_roots_choice = site.caller.given(STATE_DIR) is not None
    asked = site.settings.state_dir(site.link) if STATE_DIR.variable in site.environ else None
    site = replace(site, environ={k: v for k, v in site.environ.items() if k != STATE_DIR.variable})
    path, is_new = _choose(site, asked)
    addition = EnvAddition(site.app, path) if is_new else None
    probe.master_in(path, site.app, site.has_started, site.reporter).running()  # Refuses another's.
    if shared := state_dir.sharer(site, path):
        raise shared
    _make(site, path, changes, is_roots_choice)
    if addition:
        changes.make(
            "add", f"`{addition.line}` to {os.path.realpath(addition.file)}", addition.write
        )
        site.reporter.step("If a deploy tool writes that file, give the tool that line too.")
    is_in_env_file = addition or site.app.from_env_file(STATE_DIR.variable)
    if is_in_env_file and (steps := state_dir.rebuild_caches(site, path)):
        if not changes.is_dry_run:
            raise SettingsError(
                "service.config_cache",
                f"this release, or one that a rollback could return to, has a cached configuration "
                f"that does not name {path} yet, so no service was changed",
                f"First {steps}. Then run this again.",
            )
        changes.make("stop", f"until you {steps}", lambda: None)
    return StateSetup(replace(site), path)  # A copy, which reads the app's files afresh.


def _choose(site: Site, asked: str | None) -> tuple[str, bool]:
    """Return the place, and whether the app has yet to be told."""
    if named := site.settings.get(STATE_DIR):
        path = site.settings.state_dir(site.link)
        if asked and os.path.realpath(asked) != os.path.realpath(path):
            hint = f"Change it there, or run this without {STATE_DIR.option} and its variable."
            raise named.invalid(f"it names {path}, not {asked}", hint)
        return path, False
    if asked:
        return asked, True
    if cached := state_dir.named_by_app(site):
        return cached, site.app.env_content is not None and state_dir.is_ours(cached)
    if site.master.running():
        return site.settings.state_dir(site.link), False
    # The env file may have lost its line, and the master run on where that pointed.
    elsewhere = [master.state_dir for master in site.masters_elsewhere()]
    return next(filter(state_dir.is_ours, elsewhere), state_dir.own_place(site)), True


def _make(site: Site, path: str, changes: Changes, is_roots_choice: bool) -> None:
    """The workers' user makes it if they can. Any other that root may not make is only checked."""
    user, flaws = site.user, directory.flaws(path, site.user)
    is_users = os.path.lexists(path) and os.lstat(path).st_uid == user.uid
    is_roots = (
        changes.is_roots
        and os.path.isdir(os.path.dirname(path))
        and state_dir.root_may_make(path, user, is_roots_choice=is_roots_choice)
    )
    if flaws and (is_users or not is_roots):
        raise state_dir.refusal(site, path, flaws)

    def make() -> None:
        with nullcontext() if is_roots else acting_as(user):
            state_dir.make(path, user)

    if not is_users:
        changes.make("make", f"the state directory {path} for {user.name}", make)
