"""A site's state directory: its own place for one, who may make one, and how to mend one."""

from __future__ import annotations

import hashlib
import os
import re
import stat
from contextlib import suppress

from queen_app.app import STATE_NAME
from queen_app.settings import STATE_DIR
from queen_installer.gate import hints
from queen_installer.gate.hints import as_user
from queen_installer.master import directory
from queen_installer.master.directory import Flaw
from queen_installer.site import config_cache, probe, releases
from queen_installer.site.model import Site
from queen_installer.site.setup import Setup
from queen_installer.system.paths import ROOT, trail, writers_of
from queen_installer.system.users import User
from queen_manifests.errors import CheckFailed, QueenError, SettingsError


def is_ours(path: str) -> bool:
    """Only these can an app's files have root make, and give to the workers' user."""
    return re.fullmatch(r"/var/lib/queen-[\w.-]+", path, re.ASCII) is not None


def env_line(path: str) -> str:
    is_plain = re.fullmatch(r"[\w/.@+-]+", path, re.ASCII)
    text = path if is_plain else '"' + re.sub(r'(["\\$])', r"\\\1", path) + '"'
    return f"{STATE_DIR.variable}={text}"


def own_name(setup: Setup) -> str:
    """Return a name for this site alone. It is the same for each of its releases."""
    storage = os.path.realpath(f"{setup.release}/storage")
    if storage.startswith(f"{setup.release}/") and releases.is_one_release(setup.release):
        storage = os.path.join(os.path.dirname(setup.release), "storage")
    names = [
        name for name in storage.split("/") if name not in ("", "shared", "releases", "storage")
    ]
    name = re.sub(r"[^A-Za-z0-9.-]+", "-", names[-1] if names else "app")[:40]
    return f"queen-supervisor-{name}-{hashlib.sha256(os.fsencode(storage)).hexdigest()[:6]}"


def own_place(site: Site) -> str:
    """A user who is the workers' user, and has no root, gets one in their home."""
    if site.user.uid == hints.typist() and not site.gate.is_privileged:
        in_home = os.path.join(site.user.home, f".{own_name(site)}")
        if not directory.flaws(in_home, site.user):
            return in_home
    return f"/var/lib/{own_name(site)}"


def named_by_app(site: Site, base: str = "") -> str | None:
    """Return what the env file or config/queen.php names, else what only the cache still does."""
    if site.settings.get(STATE_DIR):
        return site.settings.state_dir(base)
    cached = config_cache.state_directory(site.app)
    default = os.path.realpath(os.path.join(site.app.storage, STATE_NAME))
    return cached if cached and os.path.realpath(cached) != default else None


def root_may_make(path: str, setup: Setup) -> bool:
    """Say whether root may make it for the workers. The app's .env must not choose just any."""
    above = trail(os.path.dirname(path))
    # A sticky folder will not do: after a reboot, anyone may be first to make a name in it.
    if not all(
        writers_of(each) <= ROOT for at, each in above.entries.items() if at not in above.links
    ):
        return False
    is_asked = setup.caller.given(STATE_DIR) and setup.caller.state_dir() == path
    with suppress(SettingsError):  # A definition may be printed for a user who is not here yet.
        if (
            found := trail(path).entries.get(os.path.join(above.real, os.path.basename(path)))
        ) is None:
            return above.writers <= ROOT and bool(is_asked or is_ours(path))
        # Root gave it away before, and after a reboot may have to again. Or a killed run left it.
        is_left = found.st_uid == 0 and is_ours(path) and _may_be_empty(path, setup)
        is_users = found.st_uid == setup.user.uid
        return found.st_mode == stat.S_IFDIR | 0o700 and (is_left or is_users)
    return False


def _may_be_empty(path: str, setup: Setup) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return setup.gate.is_privileged  # This is its child, and root will look for itself.


def line_to_add(site: Site, path: str, reason: str) -> SettingsError:
    return SettingsError(
        "settings.state_dir",
        f"the app must name its state directory, so nothing was changed: {reason}",
        f"Put `{env_line(path)}` in {site.app.env_file}, and in whatever writes that file."
        f"{_cache_reminder(site)} Then run this again.",
    )


def refusal(site: Site, path: str, flaws: list[Flaw]) -> CheckFailed:
    """Name the flaws all at once, with one fix for them all."""
    reasons = "; ".join(flaw.reason for flaw in flaws)
    message = f"the engine would refuse {path} as its state directory: {reasons}"
    if all(flaw.command for flaw in flaws):
        line = " && ".join(as_user(site.user.uid, flaw.command) for flaw in flaws)
        return CheckFailed("state.unsafe", message, f"Run `{line}`.")
    if flaws[0].is_absent and is_ours(path):
        return CheckFailed("state.unsafe", message, f"Run `{_make_command(path, site.user)}`.")
    return CheckFailed("state.unsafe", message, lost_line_fix(site) or _move(site, path))


def lost_line_fix(site: Site) -> str | None:
    """A secrets manager or a deploy tool may rewrite the env file without our line."""
    if site.settings.get(STATE_DIR):
        return None
    in_use = [master.state_dir for master in site.masters_elsewhere()]
    in_use = [path for path in in_use if os.lstat(path).st_uid == site.user.uid]
    earlier = in_use or [
        path for path in [own_place(site)] if os.path.lexists(f"{path}/status.json")
    ]
    if not earlier:
        return None
    return (
        f"Put `{env_line(earlier[0])}` back in {site.app.env_file}, and in whatever writes that "
        f"file.{_cache_reminder(site)}"
    )


def sharer(site: Site, path: str) -> CheckFailed | None:
    """Refuse another app's service that uses this state directory, as after a copied .env."""
    for other in site.services.others:
        with suppress(QueenError):
            # Another user's cannot enter it, and so must not be able to fail our deploy.
            if other.command.app and other.uid == site.user.uid:
                used = probe.state_directory(probe.as_found(other.command.app, other.environment))
                if os.path.realpath(used) == os.path.realpath(path):
                    return CheckFailed(
                        "state.other_app",
                        f"{path} is also the state directory of {other.name}, which runs "
                        f"{other.command.app}",
                        f"Each app needs its own. Give {STATE_DIR.variable} in {site.app.env_file} "
                        f"another value, such as {own_place(site)}.{_cache_reminder(site)}",
                    )
    return None


def rebuild_caches(site: Site, path: str) -> str | None:
    """Say what to run if a release's cached configuration names another state directory.

    We never run it, as only the deploy knows the environment that it needs.
    """
    env_file, steps = os.path.realpath(site.app.env_file), []
    for release in (site.app, *releases.other_releases(site.app)):
        if os.path.realpath(release.env_file) == env_file and config_cache.is_behind(release, path):
            if os.access(os.path.dirname(release.config_cache), os.W_OK):
                words = [site.php, f"{release.path}/artisan", "config:cache"]
                steps.append(f"run `{as_user(site.user.uid, words)}`")
            else:
                steps.append(
                    f"cache the configuration of {release.path} again, as your deploy does"
                )
    return ", and ".join(steps) or None


def _move(site: Site, path: str) -> str:
    """A master may be running in the old one, and would stop if that changed hands."""
    spare, user = own_place(site), site.user
    while os.path.lexists(spare) and (spare == path or os.lstat(spare).st_uid != user.uid):
        spare += f"-{user.uid}"
    tell = f"put `{env_line(spare)}` in {site.app.env_file}.{_cache_reminder(site)}"
    if is_ours(spare):
        return f"Give it another: run `{_make_command(spare, user)}`, and {tell}"
    return f"Give it another: {tell}"


def _cache_reminder(site: Site) -> str:
    is_cached = os.path.lexists(site.app.config_cache)
    return " Then cache the app's configuration again." * is_cached


def _make_command(path: str, user: User) -> str:
    """Five digits, or a setgid bit that is inherited from the parent would stay."""
    return as_user(0, ["install", "-d", "-m", "00700", "-o", user.name, path])
