"""An app's master, found with as little work as possible: a probe runs every few seconds."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache

from queen_app.app import App
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_installer.master.errors import OtherApp
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master
from queen_installer.site import config_cache
from queen_installer.site.releases import runs_app
from queen_installer.system.reporter import SILENT, Reporter


def master_of(caller: Settings, reporter: Reporter = SILENT) -> Master:
    """The service managers are asked only what the app's files leave open."""
    app = caller.app

    @cache
    def environment() -> Mapping[str, str]:
        from queen_installer.site import services

        return next((each.environment for each in services.find(app).ours), {})

    def is_started_by_its_service(master: Holder) -> bool:
        from queen_installer.site import services

        return any(services.has_started(each, master) for each in services.find(app).ours)

    path = state_directory(caller, caller.environ)
    if (
        not (os.path.lexists(path) or caller.given(STATE_DIR))
        and STATE_DIR.variable in environment()
    ):
        path = state_directory(caller, environment())
    if caller.given(STATE_DIR) and not os.path.exists(f"{app.path}/artisan"):
        return Master(path, reporter=reporter)  # Outside any app's folder, any master will do.
    return master_in(path, app, is_started_by_its_service, reporter)


def state_directory(caller: Settings, environ: Mapping[str, str], live: str = "") -> str:
    """Return the caller's own choice, else what Laravel finds when it is run with `environ`."""
    if caller.given(STATE_DIR):
        return as_found(caller.app.path, caller.environ, caller.options).state_dir(live)
    settings = as_found(caller.app.path, environ)
    return config_cache.state_directory(settings.app) or settings.state_dir(live)


def as_found(
    app: str, environ: Mapping[str, str], options: Mapping[str, str | None] = {}
) -> Settings:
    """Settings to look with, whoever wrote them. Nothing is written or run as root by these."""
    return Settings({**options, APP_DIR.name: app}, environ)


def master_in(
    state_dir: str,
    app: App,
    is_started_by_its_service: Callable[[Holder], bool],
    reporter: Reporter,
) -> Master:
    """The one answer to whose master it is."""
    accepted: set[int] = set()

    def require_ours(master: Holder) -> None:
        is_in_doubt = master.pid not in accepted
        if is_in_doubt and runs_app(master, app) is False and not is_started_by_its_service(master):
            raise OtherApp(
                "state.other_app",
                f"the master in {state_dir} (PID {master.pid}) belongs to another app: it runs "
                f"{master.release}, which does not share its owner and storage with {app.path}",
                f"Give each app a state directory of its own, by {STATE_DIR.variable} in its .env.",
            )
        accepted.add(master.pid)

    return Master(state_dir, require_ours, reporter)
