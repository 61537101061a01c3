"""An app across its releases: which folders are the same app, and the symlink to the live one."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from queen_app.app import STORAGE_VARIABLE, App
from queen_installer.master.holder import Holder
from queen_installer.system.paths import link_owners, unresolved
from queen_manifests.errors import QueenError, SettingsError

RELEASES, CURRENT = "releases", "current"
# Ploi links SITE to a release in SITE-deploy.
_PLOI_SUFFIX = "-deploy"
# Deployer's link to the release that is being built.
_UNFINISHED = "release"
# An app may be this far below its release's folder, as in a monorepo.
_DEPTH = 2


def is_same_app(one: App, other: App) -> bool:
    if one.path == other.path:
        return True
    with suppress(OSError):
        if _are_in_one_deploy_folder(one, other):
            return True
        # Anyone can link their own app to another's storage, so the owners must agree too.
        same_owner = os.stat(one.path).st_uid == os.stat(other.path).st_uid
        shares = same_owner and os.path.realpath(one.storage) == os.path.realpath(other.storage)
        return shares and _has_owners_storage(one) and _has_owners_storage(other)
    return False


def runs_app(master: Holder, app: App) -> bool | None:
    """Does this master run some release of the app? Return None if that cannot be told."""
    if master.release is None:
        return None
    folder = os.path.dirname(app.path)
    if folder == os.path.dirname(master.release) and os.path.basename(folder) == RELEASES:
        return True
    with suppress(QueenError):
        is_same = is_same_app(App(master.release, master.environ), app)
        return is_same or (None if master.is_release_deleted else False)
    return None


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
    links = [link for link in links if _leads_to(link, release, below, app)]
    links = [link for link in links if link.name == CURRENT] or links
    if len(links) == 1:
        return str(links[0] / below)
    if links:
        raise _ask_for_the_link(f"both {links[0]} and {links[1]} lead to this app")
    if not is_declared and (sibling := _sibling_that_shares(release, below)):
        message = f"this app shares files with {sibling}, so it looks like one release of several"
        raise _ask_for_the_link(f"{message}, but no symlink to it was found")
    return typed


def is_sites_own(path: str, app: App) -> bool:
    """Was each symlink on the way made by someone who can replace the app in any case?"""
    owners = {folder.stat().st_uid for folder in (Path(app.path), *Path(app.path).parents)}
    return link_owners(path) <= owners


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
    """Return those that a rollback could make live: they have Queen's client."""
    release = _release(app.path) or Path(app.path)
    below = Path(app.path).relative_to(release)
    found = []
    for folder in sorted(release.parent.glob("*")):
        with suppress(QueenError, OSError):  # An abandoned release may be damaged.
            other = App(str(folder / below), app.environ)
            is_beside = not folder.is_symlink() and other.path != app.path
            if is_beside and is_same_app(app, other) and os.path.isdir(other.client):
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


def _are_in_one_deploy_folder(one: App, other: App) -> bool:
    """This holds even for a release that has been deleted, or that has its own storage."""
    release, others = _release(one.path), _release(other.path)
    if not (release and others and release.parent == others.parent):
        return False
    folder = release.parent
    is_same_place = others / Path(one.path).relative_to(release) == Path(other.path)
    if not is_same_place or folder.stat().st_mode & stat.S_IWOTH:
        return False
    # A folder that merely has that name may hold unrelated apps. A deploy tool's is linked into.
    if folder.name != RELEASES or live_link(one.as_given) or (folder.parent / CURRENT).is_symlink():
        return True
    return any(Path(os.path.realpath(link)).parent == folder for link in _links_in(folder.parent))


def _has_owners_storage(app: App) -> bool:
    """The workers of one site could otherwise pass it off as another site of the same owner."""
    file = None if app.environ.get(STORAGE_VARIABLE) else app.env_content
    if file and app.from_env_file(STORAGE_VARIABLE):
        is_owners = file.status.st_uid in (0, os.stat(app.path).st_uid)
        if file.status.st_mode & 0o022 or not (is_owners and is_sites_own(file.path, app)):
            return False
    return is_sites_own(os.path.join(app.path, app.storage_as_written), app)


def _links_in(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(
            Path(each) for each in entries if each.is_symlink() and each.name != _UNFINISHED
        )
    return []


def _leads_to(link: Path, release: Path, below: Path, app: App) -> bool:
    """It may lead to a sibling, while this release is not live yet."""
    if Path(os.path.realpath(link)).parent != release.parent:
        return False
    with suppress(QueenError):
        return is_sites_own(str(link), app) and is_same_app(
            App(str(link / below), app.environ), app
        )
    return False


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
