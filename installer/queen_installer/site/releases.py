"""An app across its releases: which folders are the same app, and the symlink to the live one."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from queen_app.app import App
from queen_installer.master.holder import Holder
from queen_installer.system.paths import ROOT, Trail, trail, unresolved
from queen_manifests.errors import QueenError, SettingsError

RELEASES, CURRENT = "releases", "current"
# Ploi links SITE to a release in SITE-deploy.
_PLOI_SUFFIX = "-deploy"
# Deployer's link to the release that is being built.
_UNFINISHED = "release"
# Deployer's mark on a release that failed, or was rolled back from.
_BAD_MARK = "BAD_RELEASE"
# An app may be this far below its release's folder, as in a monorepo.
_DEPTH = 2


def is_same_app(named: str, app: str) -> bool:
    """Say whether the path `named` leads to a release of the app in the real folder `app`.

    This is the one test of that, and it opens no file, so that root can make it.
    """
    with suppress(OSError):
        way = trail(named)
        if way.real == app:
            return True
        # Whoever can move only our folder could otherwise pass it off as the other for a moment.
        if not trail(app).redirectors <= way.writers | ROOT:
            return False
        if _are_in_one_deploy_folder(named, way.real, app) or _share(way.real, app, "storage"):
            return True
        # Storage may be named in an env file that releases share, as may the apps of a monorepo.
        is_beside = os.path.dirname(way.real) == os.path.dirname(app)
        return os.path.basename(named) == CURRENT and is_beside and _share(way.real, app, ".env")
    return False


def runs_app(master: Holder, app: str) -> bool | None:
    """Say whether a master runs some release of the app. Return None if that cannot be told."""
    if master.release is None:
        return None
    return is_same_app(master.release, app) or (None if master.is_release_deleted else False)


def live_path(app: App, *, is_declared: bool) -> str:
    """Return the path that leads to the live release after every deploy.

    The working directory cannot say: the kernel resolves it, and sudo drops the shell's PWD.
    With `is_declared` the user has named the folder, and may mean that very release.
    """
    typed = unresolved(app.as_given)
    if live_link(typed):
        return typed
    release = _release(app.path) or Path(app.path)
    below = Path(app.path).relative_to(release)
    links = [link for folder in release.parents[:2] for link in _links_in(folder)]
    links = [link for link in links if _leads_to(link, release, below, app.path)]
    links = [link for link in links if link.name == CURRENT] or links
    if len(links) == 1:
        return str(links[0] / below)
    if links:
        raise _ask_for_the_link(f"both {links[0]} and {links[1]} lead to this app")
    if not is_declared and (sibling := _sibling_that_shares(release, below)):
        message = f"this app shares files with {sibling}, so it looks like one release of several"
        raise _ask_for_the_link(f"{message}, but no symlink to it was found")
    return typed


def is_sites_own(way: Trail, app: str) -> bool:
    """Say whether each symlink on a way was made by someone who can replace the app anyway."""
    return {*way.links.values()} <= {each.st_uid for each in trail(app).entries.values()}


def live_link(path: str) -> Path | None:
    """Return the symlink in `path` that a deploy switches. One above all releases is not that."""
    app = Path(path)
    for up in (app, *app.parents[:_DEPTH]):
        if up.is_symlink() and up.name != _UNFINISHED:
            target = Path(os.path.realpath(up))
            if up == app or up.name == CURRENT or _release(str(target)) == target:
                return up
    return None


def is_one_release(path: str) -> bool:
    return live_link(path) is None and _release(path) is not None


def site_folder(path: str) -> str:
    """Return the folder that holds every release of the app at `path`, or the app itself."""
    link, release = live_link(path), _release(real := os.path.realpath(path))
    if link and release and release.parent.name != RELEASES:
        return str(release.parent)
    return os.path.realpath(link.parent) if link and (release or link.name == CURRENT) else real


def live_app_below(app: App) -> str | None:
    """The folder that holds `current` and `releases` is easily taken for the app."""
    live = App(os.path.join(app.path, CURRENT), app.environ)
    return live.as_given if live.is_app and not app.is_app else None


def wrong_folder(app: App) -> SettingsError:
    live = live_app_below(app)
    hint = f"Run this in {live}." if live else "Run this in the app's folder, or pass --app-dir."
    return SettingsError("settings.app_dir", f"{app.path} is not a Laravel app", hint)


def other_releases(app: App) -> list[App]:
    """Return those that a rollback could make live: they have Queen's client, and no bad mark."""
    release = _release(app.path) or Path(app.path)
    below = Path(app.path).relative_to(release)
    found = []
    for folder in sorted(release.parent.glob("*")):
        with suppress(QueenError, OSError):  # An abandoned release may be damaged.
            other = App(str(folder / below), app.environ, app.beliefs)
            is_beside = not folder.is_symlink() and other.path != app.path
            is_fit = is_beside and not os.path.lexists(folder / _BAD_MARK)
            if is_fit and is_same_app(other.path, app.path) and os.path.isdir(other.client):
                found.append(other)
    return found


def _release(path: str) -> Path | None:
    """Return the folder among a deploy tool's releases that is the app, or that holds it."""
    here = Path(path)
    for up in (here, *here.parents[:_DEPTH]):
        site = str(up.parent).removesuffix(_PLOI_SUFFIX)
        if up.parent.name == RELEASES or (site != str(up.parent) and os.path.islink(site)):
            return up
    return None


def _are_in_one_deploy_folder(named: str, one: str, other: str) -> bool:
    """This holds even for a release that has been deleted, or that has its own storage."""
    release, others = _release(one), _release(other)
    if not (release and others and release.parent == others.parent):
        return False
    folder = release.parent
    is_same_place = others / Path(one).relative_to(release) == Path(other)
    if not is_same_place or folder.stat().st_mode & stat.S_IWOTH:
        return False
    # A folder that merely has that name may hold unrelated apps. A deploy tool's is linked into.
    if folder.name != RELEASES or (folder.parent / CURRENT).is_symlink():
        return True
    links = {*filter(None, [live_link(named)]), *_links_in(folder.parent)}
    ends = {link: Path(os.path.realpath(link)) for link in links}
    # A link of the folder's own name is an alias, and one for each of two makes them two sites.
    return (
        len({end for link, end in ends.items() if end.parent == folder and end.name != link.name})
        == 1
    )


def _share(one: str, other: str, name: str) -> bool:
    """Anyone can link their own app to another's files, so the owners must agree too."""
    ways = {app: trail(os.path.join(app, name)) for app in (one, other)}
    ends = {
        (way.real, way.entries.get(app) and way.entries[app].st_uid) for app, way in ways.items()
    }
    return len(ends) == 1 and all(is_sites_own(way, app) for app, way in ways.items())


def _links_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(
            Path(each) for each in entries if each.is_symlink() and each.name != _UNFINISHED
        )
    return []


def _leads_to(link: Path, release: Path, below: Path, app: str) -> bool:
    """It may lead to a sibling, while this release is not live yet."""
    way = trail(str(link))
    is_beside = Path(way.real).parent == release.parent
    return is_beside and is_sites_own(way, app) and is_same_app(str(link / below), app)


def _sibling_that_shares(release: Path, below: Path) -> Path | None:
    for sibling in sorted(release.parent.glob("*")):
        for name in ("storage", ".env") if sibling != release and not sibling.is_symlink() else ():
            with suppress(OSError):
                if (sibling / below / name).samefile(release / below / name):
                    return sibling
    return None


def _ask_for_the_link(reason: str) -> SettingsError:
    return SettingsError(
        "settings.app_dir",
        f"it is not clear which path leads to the live release: {reason}",
        "Pass --app-dir with the symlink that your deploy switches, such as `current`.",
    )
