"""What the Dockerfile, the Compose file and the Deployment agree on.

Every path here is a path in the image. Nothing is read from the host that prints them.
"""

from __future__ import annotations

import json
import posixpath
from typing import NamedTuple

from queen_app.given import Given
from queen_installer.image.values import UidGid
from queen_installer.master.timing import STOCK_GRACE, STOP_MARGIN
from queen_manifests.receipt import BINARY_NAME

EXPORT = "/opt/queen-supervisor"
LAUNCHER = f"{EXPORT}/{BINARY_NAME}"
STATE_VARIABLE = "QUEEN_SUPERVISOR_STATE_DIRECTORY"
# The engine wants no folder above this one that others can write, unless it is sticky, which rules
# out storage/ and an emptyDir. Every container has a sticky /dev/shm, even with a read-only root.
STATE_DIR = "/dev/shm/queen-supervisor"
# Not storage/ as a whole, as a volume there would hide what the image keeps in it.
_LARAVEL_WRITES = ("storage/logs", "storage/framework/cache", "storage/framework/views")
# Long enough that a shutdown_grace can be raised in the app alone.
_LEAST_STOP_TIMEOUT = 3600


class Container(NamedTuple):
    user: UidGid = UidGid(33, 33)  # www-data on Debian
    app_dir: str = "/app"
    php: str = "php"
    init: str | None = None  # None is the platform's own.
    launcher: str = LAUNCHER
    queen: str | None = None
    state_dir: str = STATE_DIR
    writable: tuple[str, ...] = ()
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

    def probe(self, check: str) -> list[str]:
        if self.queen:
            return [self.queen, "supervisor", "status", check]
        return [self.php, self.path("artisan"), "queen:supervisor", "status", check]

    @property
    def environment(self) -> dict[str, str]:
        return {
            STATE_VARIABLE: self.state_dir,
            # Laravel writes these two at its first boot if Composer's scripts did not. A volume
            # over bootstrap/cache would allow that too, but hide a cached configuration.
            "APP_PACKAGES_CACHE": "/tmp/laravel-packages.php",
            "APP_SERVICES_CACHE": "/tmp/laravel-services.php",
        }

    @property
    def scratch(self) -> list[str]:
        """The folders that can be written when the root cannot."""
        return list(dict.fromkeys(map(self.path, ("/tmp", *_LARAVEL_WRITES, *self.writable))))

    def path(self, name: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.app_dir, name)).lstrip("/")

    def require_nothing_hidden(self) -> None:
        """Each volume starts empty. The option that is refused is the one that was not stock."""
        kept = {
            "--app-dir": self.path("artisan"),
            "--state-dir": self.state_dir,
            "--launcher": self.launcher,
            "--init": self.init or "",
            "--php": self.php,
            "--queen": self.queen or "",
        }
        asked = dict.fromkeys(map(self.path, self.writable), "--writable")
        pairs = [(asked.get(v, o), v, path) for v in self.scratch for o, path in kept.items()]
        if self.state_dir != STATE_DIR:
            del kept["--state-dir"]
            pairs += [("--state-dir", self.state_dir, p) for p in (*kept.values(), *self.scratch)]
        for option, volume, path in pairs:
            if posixpath.isabs(path) and posixpath.commonpath([volume, path]) == volume:
                raise Given("", option).invalid(
                    f"an empty volume would be mounted at {volume}, and would hide {path}",
                    "Choose paths so that neither is inside the other.",
                )


def flow(value: object) -> str:
    """JSON is YAML, except for the surrogate pairs that ensure_ascii would write."""
    return json.dumps(value, ensure_ascii=False)


def unexpanded(value: object) -> str:
    """Compose expands `$NAME`, Kubernetes expands `$(NAME)`, and both read `$$` as `$`."""
    return flow(value).replace("$", "$$")
