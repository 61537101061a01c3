"""An app across its releases: which folders are the same app, and the link to the live one."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from pathlib import Path

from queen_app.app import App
from queen_manifests.errors import QueenError

RELEASES, CURRENT = "releases", "current"


def is_same_app(one: App, other: App) -> bool:
    if one.path == other.path:
        return True
    with suppress(OSError):
        release, others = _release(one.path), _release(other.path)
        # This holds even for a release that has been deleted, or that has its own storage.
        if release and others and (release.parent.parent / CURRENT).is_symlink():
            is_sibling = others / Path(one.path).relative_to(release) == Path(other.path)
            is_private = not release.parent.stat().st_mode & stat.S_IWOTH
            if is_sibling and is_private and release.parent == others.parent:
                return True
        # Anyone can link their own app to another's storage, so the owners must agree too.
        same_owner = os.stat(one.path).st_uid == os.stat(other.path).st_uid
        return same_owner and one.storage == other.storage
    return False


def live_path(app: App) -> str:
    """Return the path that leads to the live release after every deploy.

    The working directory cannot say: the kernel resolves it, and sudo drops the shell's PWD.
    """
    typed, release = unresolved(app.as_given), _release(app.path)
    if typed != app.path and not _release(typed):
        return typed
    if release:
        site, below = release.parent.parent, Path(app.path).relative_to(release)
        links = [site / CURRENT] if (site / CURRENT).is_symlink() else _links_in(site)
    else:
        below, links = Path(), [folder / CURRENT for folder in Path(app.path).parents[:2]]
    owners = (0, os.stat(app.path).st_uid)
    found = [
        str(link / below)
        for link in links
        if os.path.islink(link)
        and link.lstat().st_uid in owners
        and is_same_app(App(str(link / below), app.environ), app)
    ]
    return found[0] if len(found) == 1 else typed


def hint_if_above_the_app(app: App) -> str | None:
    """The folder that holds `current` and `releases` is easily taken for the app."""
    live = App(os.path.join(app.path, CURRENT), app.environ)
    return f"Run this in {live.as_given}." if live.is_app and not app.is_app else None


def names_one_release(path: str) -> bool:
    return _release(path) is not None and not os.path.islink(path)


def site_folder(path: str) -> str:
    """Return the folder that holds every release of the app at `path`, or the app itself."""
    link = next((up for up in (Path(path), *Path(path).parents[:2]) if up.is_symlink()), None)
    is_live_link = link and (link.name == CURRENT or _release(os.path.realpath(path)))
    return os.path.realpath(link.parent if link and is_live_link else path)


def other_releases(app: App) -> list[App]:
    """Return those that a rollback could make live: they have Queen's client."""
    release = _release(app.path)
    if release is None:
        return []
    below = Path(app.path).relative_to(release)
    others = (App(str(each / below), app.environ) for each in sorted(release.parent.glob("*")))
    found = []
    for other in others:
        with suppress(QueenError):  # An abandoned release may be damaged.
            if other.path != app.path and is_same_app(other, app) and os.path.isdir(other.client):
                found.append(other)
    return found


def unresolved(path: str) -> str:
    """Make a path absolute as the shell sees it: getcwd() would resolve `current`."""
    logical = os.path.normpath(os.path.join(os.environ.get("PWD", ""), path))
    if os.path.isabs(logical) and os.path.realpath(logical) == os.path.realpath(path):
        return logical
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)


def _release(path: str) -> Path | None:
    """Return the folder in `releases/` that is the app, or that holds it as a monorepo does."""
    here = Path(path)
    return next((up for up in (here, *here.parents[:2]) if up.parent.name == RELEASES), None)


def _links_in(site: Path) -> list[Path]:
    """Deployer's `release` names the one that is being built."""
    return [path for path in site.glob("*") if path.name != "release"]
