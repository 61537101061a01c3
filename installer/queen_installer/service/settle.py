"""Settle where an installed service keeps its state, and have the app itself name that place.

A variable in the definition would not do: neither probes nor a cached configuration see it.
"""

from __future__ import annotations

import os

from queen_app.settings import STATE_DIR
from queen_installer.master.directory import spare_directory
from queen_installer.master.operate import Master
from queen_installer.service import preflight, site_state
from queen_installer.service.job import Job
from queen_installer.service.plan import Plan
from queen_installer.system.users import User
from queen_manifests.errors import SettingsError


def settle_state_directory(job: Job, plan: Plan) -> tuple[Plan, str]:
    asked = plan.settings.state_dir(plan.app) if STATE_DIR.variable in plan.environment else None
    plan = plan.without(STATE_DIR.variable)
    app, user = plan.settings.app, plan.runner().user
    own = site_state.in_home(app, user) if job.is_pasted else spare_directory(app)
    path, is_new = _choose(plan, asked, own)
    addition = site_state.EnvAddition(app, path, user) if is_new else None
    Master(path, app).running()  # Refuses another app's.

    is_roots = not job.is_pasted and (asked or site_state.is_chosen_by_root(plan, path))
    if path == own or (is_roots and site_state.only_root_writes(os.path.dirname(path))):
        _make(job, path, user, path == own)
    else:
        preflight.require_state(path, app, user)
    if addition:
        if not job.is_dry_run:
            addition.write()
        job.did("Added", "add", f"`{addition.line}` to {os.path.realpath(addition.file)}")
        job.tell("If a deploy tool writes that file, give the tool that line too.")
    is_in_env_file = addition or app.from_env_file(STATE_DIR.variable) == path
    is_stale = is_in_env_file and _stop_for_caches(job, plan, path)
    if not (job.is_dry_run and (addition or is_stale or not os.path.lexists(path))):
        told = plan.runner().configuration()
        told.require_probed_at(path)
        # The engine judges the path as Laravel writes it, links and all.
        preflight.require_state(told.state_directory, app, user)
    return plan, path


def _choose(plan: Plan, asked: str | None, own: str) -> tuple[str, bool]:
    """Return the place, and whether the app has yet to be told."""
    settings = plan.settings
    path = settings.state_dir(plan.app)
    if named := settings.get(STATE_DIR):
        if asked and os.path.realpath(asked) != os.path.realpath(path):
            hint = f"Change it there, or run this without {STATE_DIR.option} and its variable."
            raise named.invalid(f"it names {path}, not {asked}", hint)
        return path, False
    if asked:
        return asked, True
    return (path, False) if Master(path, settings.app).running() else (own, True)


def _make(job: Job, path: str, user: User, is_own: bool) -> None:
    """A folder that is there changes hands only if a killed run of ours has left it."""
    is_absent = not os.path.lexists(path)
    is_left_over = is_own and not is_absent and site_state.is_unfinished(path, user)
    will_be_made = is_left_over or (is_absent and os.path.isdir(os.path.dirname(path)))
    if not is_left_over:
        preflight.require_state(path, job.plan.settings.app, user, will_be_made=will_be_made)
    if will_be_made:
        if not job.is_dry_run:
            site_state.make(path, user)
        job.did("Made", "make", f"the state directory {path} for {user.name}")


def _stop_for_caches(job: Job, plan: Plan, path: str) -> bool:
    """Return whether a real run would have stopped."""
    commands = site_state.cache_commands(plan.settings.app, path, plan.php, plan.runner().user)
    to_run = ", and ".join(f"`{command}`" for command in commands)
    if commands and not job.is_dry_run:
        raise SettingsError(
            "service.config_cache",
            f"Laravel's cached configuration does not name {path} yet, so no service was changed",
            f"Run {to_run}. Then run this again.",
        )
    if commands:
        job.tell(f"Would stop until you have run {to_run}.")
    return bool(commands)
