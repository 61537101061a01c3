"""The app's own files that its workers depend on: its logs and its cached configuration."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.model import Site


def check_logs(it: Inspection) -> None:
    if it.can_act and (fault := unwritable_logs(it.site)):
        it.findings.problem("filesystem.denied", *fault)


def check_logs_of_a_new_service(it: Inspection) -> None:
    if not it.site.service:
        check_logs(it)


def warn_of_logs(it: Inspection) -> None:
    """Only warn, as the running workers have the same fault, and a refusal would mend nothing."""
    if it.can_act and (fault := unwritable_logs(it.site)):
        it.findings.note(*fault)


def unwritable_logs(site: Site) -> tuple[str, str] | None:
    """Return a message and a fix, if a log that exists cannot be written."""
    folder, name = os.path.join(site.app.storage, "logs"), site.user.name
    # The app's time zone is most often UTC, and otherwise the host's.
    days = {time.strftime("%Y-%m-%d", now) for now in (time.gmtime(), time.localtime())}
    files = ["laravel.log", *(f"laravel-{day}.log" for day in sorted(days))]
    needs = {folder: os.W_OK | os.X_OK} | {f"{folder}/{file}": os.W_OK for file in files}
    denied = [path for path in needs if os.path.exists(path) and not os.access(path, needs[path])]
    if not denied:
        return None
    return (
        f"{name} cannot write {' or '.join(denied)}, so a job that logs there kills its worker",
        f"Let {name} write there, as the owner or by the group. Running artisan as root, by hand "
        "or from cron, is the usual cause.",
    )


def check_cached_configuration(it: Inspection) -> None:
    """Compare only the files' times, as the workers' user need not be able to read the env file."""
    app = it.site.app
    with suppress(OSError):
        if os.stat(app.env_file).st_mtime > os.stat(app.config_cache).st_mtime:
            it.findings.note(
                f"{app.env_file} is newer than the cached configuration, which the workers use",
                f"Run `php artisan config:cache` in {it.site.release} as the user who deploys, "
                "and then restart the workers.",
            )
