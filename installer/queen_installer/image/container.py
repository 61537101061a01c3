"""What the Dockerfile, the Compose file and the Deployment agree on.

Every path here is a path in the image. Nothing is read from the host that prints them.
"""

from __future__ import annotations

import json
import posixpath
import re
from typing import NamedTuple

from queen_app.given import Given
from queen_installer.master.timing import STOCK_GRACE, STOP_MARGIN
from queen_installer.service.plan import stop_deadline
from queen_manifests.errors import quoted
from queen_manifests.receipt import BINARY_NAME

APP = "/app"
EXPORT = "/opt/queen-supervisor"
INIT = "/usr/bin/tini"
# The engine wants no folder above this one that others can write, unless it is sticky, which rules
# out storage/ and an emptyDir. Every container has a sticky /dev/shm, even with a read-only root.
STATE_DIR = "/dev/shm/queen-supervisor"
# Not storage/ as a whole, as a volume there would hide what the image keeps in it.
LARAVEL_WRITES = ("storage/logs", "storage/framework/cache", "storage/framework/views")


class Account(NamedTuple):
    uid: int
    gid: int

    @classmethod
    def parse(cls, text: str) -> Account:
        """A name would have to be looked up on this host, where it may mean another number."""
        match = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)
        if not match or max(account := cls(int(match[1]), int(match[2] or match[1]))) >= 2**31:
            raise ValueError(f"{quoted(text)} is not a uid, such as 33, or UID:GID")
        if account.uid == 0:
            raise ValueError("jobs do not run as root in these definitions; any other uid works")
        return account

    def __str__(self) -> str:
        return f"{self.uid}:{self.gid}"


class Container(NamedTuple):
    account: Account = Account(33, 33)  # www-data on Debian
    app: str = APP
    php: str = "php"
    init: str = INIT
    launcher: str = f"{EXPORT}/{BINARY_NAME}"
    queen: str | None = None
    state_dir: str = STATE_DIR
    writable: tuple[str, ...] = ()
    shutdown_grace: int = STOCK_GRACE

    @property
    def drain_seconds(self) -> int:
        return self.shutdown_grace + STOP_MARGIN

    @property
    def stop_deadline(self) -> int:
        return stop_deadline(self.shutdown_grace)

    @property
    def command(self) -> list[str]:
        return [self.init, "--", self.launcher, "--php", self.php, "--artisan", self._artisan]

    def probe(self, check: str) -> list[str]:
        if self.queen:
            return [self.queen, "supervisor", "status", check]
        return [self.php, self._artisan, "queen:supervisor", "status", check]

    @property
    def environment(self) -> dict[str, str]:
        return {
            "QUEEN_SUPERVISOR_STATE_DIRECTORY": self.state_dir,
            # Laravel writes these two at its first boot if Composer's scripts did not. A volume
            # over bootstrap/cache would allow that too, but hide a cached configuration.
            "APP_PACKAGES_CACHE": "/tmp/laravel-packages.php",
            "APP_SERVICES_CACHE": "/tmp/laravel-services.php",
        }

    @property
    def scratch(self) -> list[str]:
        """The folders that can be written when the root cannot."""
        return list(dict.fromkeys(map(self.path, ("/tmp", *LARAVEL_WRITES, *self.writable))))

    def path(self, name: str) -> str:
        return "/" + posixpath.normpath(posixpath.join(self.app, name)).lstrip("/")

    def require_nothing_hidden(self) -> None:
        """Each volume starts empty. The option that is refused is the one that was not stock."""
        kept = {
            "--app-dir": self._artisan,
            "--state-dir": self.state_dir,
            "--launcher": self.launcher,
            "--init": self.init,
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
                reason = f"an empty volume at {volume} would hide {path}"
                raise Given("", option).invalid(reason, "Choose paths that lie side by side.")

    @property
    def _artisan(self) -> str:
        return self.path("artisan")


def text(value: str) -> str:
    """No format here can carry a line break as text, and each would take it for a new key."""
    if not value.isprintable() or not 0 < len(value) <= 1024:
        raise ValueError(f"{quoted(value)} is not one line of 1 to 1,024 printable characters")
    return value


def absolute_path(value: str) -> str:
    if not text(value).startswith("/"):
        raise ValueError(f"{quoted(value)} is not an absolute path in the image")
    return "/" + posixpath.normpath(value).lstrip("/")


def image_name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:/@-]{0,511}", value):
        raise ValueError(f"{quoted(value)} is not an image's name, such as registry.test/app:1.2")
    return value


def service_name(value: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", value):
        raise ValueError(f"{quoted(value)} is not up to 63 lowercase letters, digits and hyphens")
    return value


def flow(value: object) -> str:
    """JSON is YAML, except for the surrogate pairs that ensure_ascii would write."""
    return json.dumps(value, ensure_ascii=False)


def unexpanded(value: object) -> str:
    """Compose expands `$NAME`, Kubernetes expands `$(NAME)`, and both read `$$` as `$`."""
    return flow(value).replace("$", "$$")
