"""Who could turn a definition's paths against root, or against the workers' user."""

from __future__ import annotations

from queen_installer.site.setup import Setup
from queen_installer.system.paths import Writers, administrators, trail


def third_users(setup: Setup, path: str, *, is_run: bool = False) -> Writers:
    """Return who can redirect a path, but for root, the workers and those who can replace the app.

    If it `is_run`, whoever can change the file counts too.
    """
    way, replacers = trail(path), trail(setup.release).writers | {setup.gate.release_owner.uid}
    found = way.writers if is_run else way.redirectors
    return found - replacers - administrators() - {setup.user.uid}


def against_root(path: str) -> Writers:
    """Return who could have root's manager open a file of their choice, in place of `path`.

    Those who can replace the app count too: that gives them the workers' rights, not root's.
    """
    return trail(path).redirectors - administrators()
