"""What the Dockerfile, the Compose file and the Deployment agree on.

Every path here is a path in the image. Nothing is read from the host that prints them.
"""

from __future__ import annotations

import json
import posixpath
import textwrap
from typing import NamedTuple

from queen_app.given import Given
from queen_installer.image.values import UidGid
from queen_installer.master.timing import STOCK_GRACE, STOP_MARGIN
from queen_manifests.receipt import BINARY_NAME

EXPORT = "/opt/queen-supervisor"
LAUNCHER = f"{EXPORT}/{BINARY_NAME}"
STATE_VARIABLE = "QUEEN_SUPERVISOR_STATE_DIRECTORY"
# The engine wants no folder above this one that others can write, unless it is sticky, which rules
# out storage/ and an emptyDir. Every container has a sticky /dev/shm.
STATE_DIR = "/dev/shm/queen-supervisor"
# What Laravel's stock disks, cache, views and log write in storage.
_IN_STORAGE = ("app", "app/private", "app/public", "framework/cache", "framework/views", "logs")
# Long enough that a shutdown_grace can be raised in the app alone.
_LEAST_STOP_TIMEOUT = 3600
# These scripts have no dollar sign, so that they survive envsubst.
_CHECK_STORAGE = f"""\
function check_storage() {{
    define('PATHS', [storage_path(''), ...array_filter(array_map('storage_path', [
        {", ".join(map(repr, _IN_STORAGE))},
        'framework/cache/data', 'logs/laravel.log', 'logs/laravel-' . date('Y-m-d') . '.log',
    ]), 'file_exists')]);
    define('DENIED', implode(', ', array_diff(PATHS, array_filter(PATHS, 'is_writable'))));
    if (DENIED) {{ echo 'Uid ', posix_geteuid(), ' cannot write ', DENIED, PHP_EOL; exit(1); }}
}}
"""
# Once artisan has given its verdict, Laravel can say where the app keeps its storage.
_WITH_ARTISAN = """\
register_shutdown_function('check_storage');
require './artisan';"""
_WITH_QUEEN = """\
function storage_path() {
    return (getenv('LARAVEL_STORAGE_PATH') ?: 'storage') . '/' . func_get_arg(0);
}
check_storage();
pcntl_exec('/usr/bin/env', array_slice(get_defined_vars()['argv'], 1));
exit(1);"""


class Container(NamedTuple):
    user: UidGid = UidGid(33, 33)  # www-data on Debian
    app_dir: str = "/app"
    php: str = "php"
    init: str | None = None  # None is the platform's own.
    launcher: str = LAUNCHER
    queen: str | None = None
    state_dir: str = STATE_DIR
    shutdown_grace: int = STOCK_GRACE

    @property
    def drain_seconds(self) -> int:
        return self.shutdown_grace + STOP_MARGIN

    @property
    def stop_timeout(self) -> int:
        return max(_LEAST_STOP_TIMEOUT, self.drain_seconds)

    @property
    def command(self) -> list[str]:
        master = [self.launcher, "--php", self.php, "--artisan", self.path("artisan")]
        return [self.init, "--", *master] if self.init else master

    @property
    def liveness(self) -> list[str]:
        if self.queen:
            return [self.queen, "supervisor", "status", "--check-liveness"]
        return [self.php, self.path("artisan"), "queen:supervisor", "status", "--check-liveness"]

    def readiness(self, indent: int) -> str:
        """Return the items of a YAML list: a command that checks the workers and `storage`.

        A job's failed write is often silent. Still, it stops no master, since a job that writes
        nothing runs well.
        """
        script = _CHECK_STORAGE + (_WITH_QUEEN if self.queen else _WITH_ARTISAN)
        status = [self.queen, "supervisor"] if self.queen else ["queen:supervisor"]
        items = [unexpanded(self.php), "-r", "|\n" + textwrap.indent(script, "  ")]
        items += map(unexpanded, ["--", *status, "status", "--check"])
        return textwrap.indent("\n".join(f"- {item}" for item in items), " " * indent)

    def path(self, name: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.app_dir, name)).lstrip("/")

    def require_nothing_hidden(self) -> None:
        """Refuse a state directory whose volume, which starts empty, would hide other files."""
        storage = (self.path(f"storage/{name}") for name in _IN_STORAGE)
        for path in (*self.command, self.queen or "", "/tmp", *storage):
            if f"{path}/".startswith(self.state_dir.rstrip("/") + "/") and posixpath.isabs(path):
                raise Given("", "--state-dir").invalid(
                    f"an empty volume would be mounted at {self.state_dir}, and would hide {path}",
                    "Choose a folder that holds nothing else, such as /run/queen-supervisor.",
                )


def flow(value: object) -> str:
    """JSON is YAML, except for the surrogate pairs that ensure_ascii would write."""
    return json.dumps(value, ensure_ascii=False)


def unexpanded(value: object) -> str:
    """Compose expands `$NAME`, Kubernetes expands `$(NAME)`, and both read `$$` as `$`."""
    return flow(value).replace("$", "$$")
