"""What a new definition needs from the app's files, which a child reads for root."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import NamedTuple

from queen_app.settings import Settings
from queen_installer.site.managers.systemd import sandbox
from queen_installer.site.probe import plain
from queen_installer.system.inputs import MAX_SECONDS
from queen_installer.system.paths import absolute
from queen_installer.vendoring import vendor
from queen_manifests.documents import Document, field, optional_text, text

_MOST_PATHS = 1000


class Layout(NamedTuple):
    """Where the release keeps things. Its owner says, so that no job can choose its own sandbox."""

    # Through the live link, as a definition must not name one release.
    launcher: str
    # The Python that starts it. None if it is not our launcher.
    python: str | None
    trees: tuple[str, ...]
    # The folders outside the site that its releases share.
    shared: tuple[str, ...]

    @classmethod
    def read(cls, settings: Settings, link: str, launcher: str | None, user: str) -> Layout:
        app = settings.app

        def through_link(path: str) -> str:
            is_inside = path.startswith(f"{app.path}/")
            return os.path.join(link, os.path.relpath(path, app.path)) if is_inside else path

        # As Composer writes it, as `vendor` may be a symlink that each release has of its own.
        written = os.path.join(app.path, app.composer.bin_as_written)
        is_faithful = os.path.realpath(os.path.normpath(written)) == app.bin
        name = os.path.basename(app.service_launcher)
        own = os.path.join(os.path.normpath(written) if is_faithful else app.bin, name)
        launcher = launcher or through_link(own)
        trees = (*map(through_link, settings.trees()),)
        return cls(
            plain(launcher),
            _python_of(launcher, link),
            trees,
            (*sandbox.shared_folders(app, user),),
        )

    @classmethod
    def parse(cls, reply: Document) -> Layout:
        python = optional_text(reply, "python", absolute)
        return cls(
            text(reply, "launcher", absolute),
            python,
            _paths(reply, "trees"),
            _paths(reply, "shared"),
        )

    def document(self) -> Document:
        return {**self._asdict(), "trees": [*self.trees], "shared": [*self.shared]}


class Facts(NamedTuple):
    """What the workers' user found, by the checks of the site."""

    # As the app names it.
    state_dir: str
    is_state_absent: bool
    grace: int
    # The running master is the service's, of this release and of its definition's file as it is.
    is_up_to_date: bool

    @classmethod
    def parse(cls, reply: Document) -> Facts:
        if not 0 <= (grace := field(reply, "grace", int)) <= MAX_SECONDS:
            raise ValueError(f"its shutdown_grace is not from 0 to {MAX_SECONDS}")
        return cls(
            text(reply, "state_dir", absolute),
            field(reply, "is_state_absent", bool),
            grace,
            field(reply, "is_up_to_date", bool),
        )


def _python_of(launcher: str, link: str) -> str | None:
    """SELinux may forbid systemd to execute a file under /var/www, but not to start Python."""
    with suppress(OSError):
        if vendor.occupant(launcher) == "ours":
            return plain(vendor.interpreter_of(launcher))
        if os.path.lexists(launcher) or not launcher.startswith(f"{link}/"):
            return None
    return vendor.DEFAULT_PYTHON


def _paths(reply: Document, key: str) -> tuple[str, ...]:
    if len(listed := field(reply, key, list)) > _MOST_PATHS:
        raise ValueError(f'"{key}" has more than {_MOST_PATHS} paths')
    # Only a sandbox uses these, and it refuses one that it cannot print.
    if not all(isinstance(each, str) and re.fullmatch(r"/[^\0]{0,4096}", each) for each in listed):
        raise ValueError(f'"{key}" has something that is not an absolute path')
    return tuple(listed)
