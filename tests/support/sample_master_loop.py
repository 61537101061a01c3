"""Releases of a stand-in app, and a loop that starts `current` as a service manager would."""

import os
import signal
import subprocess
from pathlib import Path

from support import needs
from support.app import chown_tree
from support.needs import WORKER
from support.sample_master import give_artisan

# Root never runs an app as root by default.
USER = os.geteuid() or WORKER
LOOP = 'while sleep 0.1; do cd "$0" && vendor/bin/queen-supervisor-launcher "$@"; done'


class Site:
    def __init__(self, work, new_app, release, stack):
        self._new_app, self._release, self._stack = new_app, release, stack
        self.storage, self.current = work / "site/storage", work / "site/current"
        self.storage.mkdir(parents=True)
        os.chown(self.storage, USER, -1)

    def deploy(self, name, *, switch=True, **configuration):
        app = self._new_app(f"site/releases/{name}")
        (app.path / "storage").rmdir()
        (app.path / "storage").symlink_to(self.storage)
        give_artisan(app, **configuration)
        app.install(*self._release.pinned).ok()
        chown_tree(app.path, USER)
        if switch:
            self.switch(app)
        return app

    def switch(self, app):
        self.current.with_name("next").symlink_to(app.path)
        self.current.with_name("next").rename(self.current)

    def start_service(self, app, *arguments, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": False}
        options |= {"user": USER} if os.geteuid() == 0 else {}
        command = ("sh", "-c", LOOP, self.current, *arguments)
        self.loop = app.start(*command, start_new_session=True, **quiet, **options)
        self._stack.callback(self.loop.wait)
        self._stack.callback(os.killpg, self.loop.pid, signal.SIGKILL)


def ready(app):
    return app.queen("supervisor", "--check", "--wait", "30", "--json").ok().json


def restart(app, *options, **how):
    return app.queen("supervisor", "restart", "--force", *options, **how)


def release_of(status):
    return os.readlink(f"/proc/{status['pool_status'][0]['pids'][0]}/cwd")


def as_the_workers():
    if os.geteuid():
        return {}
    needs.commands_for_other_users()
    return {"user": WORKER}


def processes_in(folder):
    return [cwd for cwd in Path("/proc").glob("[0-9]*/cwd") if os.path.realpath(cwd) == str(folder)]


def add_to_artisan(app, php):
    """Have artisan run this first."""
    app.write("artisan", (app.path / "artisan").read_text().replace("<?php", f"<?php {php}"))
