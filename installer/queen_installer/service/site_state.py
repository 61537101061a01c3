"""Give a site a state directory of its own, outside storage, and tell the app where it is."""

from __future__ import annotations

import os
import re
import shlex
import stat
from contextlib import suppress

from queen_app.app import App
from queen_app.dotenv import lookup
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_host.files import open_regular
from queen_host.ownership import SUPERUSER, require_only_writers
from queen_installer.disk import files
from queen_installer.master.directory import spare_directory
from queen_installer.service import installed, site
from queen_installer.service.plan import Plan
from queen_installer.service.unit import Unit
from queen_installer.system.users import User, acting_as
from queen_manifests import limits
from queen_manifests.errors import FileSystemError, ForeignSetting, QueenError, SettingsError

CONFIG_CACHE = "bootstrap/cache/config.php"


def in_home(app: App, user: User) -> str:
    """For a user with no root, who cannot make a folder in /var/lib."""
    return f"{user.home}/.{os.path.basename(spare_directory(app))}"


def is_unfinished(path: str, user: User) -> bool:
    found = os.lstat(path)
    is_ours = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() != user.uid
    return is_ours and not os.listdir(path)


def make(path: str, user: User) -> None:
    """`path` is ours or root's own choice. An empty one that a killed run left is finished."""
    with files.writing_in(os.path.dirname(path)):
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(fd).st_uid == os.geteuid() and not os.listdir(fd):
                os.fchmod(fd, 0o700)
                os.fchown(fd, user.uid, user.gid if os.geteuid() == 0 else -1)
        finally:
            os.close(fd)


def is_chosen_by_root(plan: Plan, path: str) -> bool:
    with suppress(ForeignSetting):
        return Settings({APP_DIR.name: plan.app}, plan.environment).state_dir(plan.app) == path
    return False


def only_root_writes(folder: str) -> bool:
    while True:
        if os.path.lexists(folder):
            status = os.lstat(folder)  # A link has mode 0777.
            if status.st_uid != 0 or status.st_mode & 0o022:
                return False
        if folder == os.path.dirname(folder):
            return True
        folder = os.path.dirname(folder)


def sharers(path: str, app: App) -> list[Unit]:
    """Return the other apps' services that use this state directory, as after a copied .env."""
    found = []
    for unit in installed.all_services():
        if unit.app and not installed.is_of(unit, app):
            with suppress(QueenError):
                theirs = Settings({APP_DIR.name: unit.app}, unit.environment, any_dotenv=True)
                if os.path.realpath(theirs.state_dir()) == os.path.realpath(path):
                    found.append(unit)
    return found


def env_line(path: str) -> str:
    is_plain = re.fullmatch(r"[\w/.@+-]+", path, re.ASCII)
    text = path if is_plain else '"' + re.sub(r'(["\\$])', r"\\\1", path) + '"'
    return f"{STATE_DIR.variable}={text}"


class EnvAddition:
    """One more line for the app's env file. Making this proves that it can be added."""

    def __init__(self, app: App, path: str, service_user: User) -> None:
        self.file, self.line = app.env_file, env_line(path)
        content = app.env_content
        before = content.data if content else b""
        ending = b"\r\n" if b"\r\n" in before else b"\n"
        start = ending if before and not before.endswith(b"\n") else b""
        self._data = start + self.line.encode() + ending
        if lookup(before + self._data, STATE_DIR.variable, app.environ, self.file) != path:
            raise self._by_hand("Laravel would not read a line at its end")
        self._writer = User.of(os.geteuid() or (content.status.st_uid if content else app.owner))
        # The release's owner could have made it a link to a file of root's, or of a third user's.
        is_apps = self._writer.uid in {app.owner, service_user.uid} - SUPERUSER
        if content and os.geteuid() == 0 and not is_apps:
            try:
                require_only_writers(content.status, self.file, SUPERUSER | {self._writer.uid})
            except FileSystemError as error:
                raise self._by_hand(f"another user could redirect it: {error.message}") from None
        with acting_as(self._writer):
            if not os.access(self.file if content else app.path, os.W_OK, effective_ids=True):
                raise self._by_hand(f"{self._writer.name} may not write it")

    def write(self) -> None:
        """In place and in one call, so that the file keeps its owner, mode, ACL and links."""
        with acting_as(self._writer), files.writing_in(self.file):
            fd = os.open(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o644)
            with open(fd, "ab", buffering=0) as file:
                found = os.fstat(fd)
                if os.getuid() == 0 and found.st_uid != self._writer.uid:
                    raise self._by_hand("it was replaced meanwhile")
                if file.write(self._data) != len(self._data):
                    file.truncate(found.st_size)
                    raise self._by_hand("its disk is full")
                os.fsync(fd)

    def _by_hand(self, reason: str) -> SettingsError:
        message = f"cannot add the state directory to {self.file}, as {reason}"
        hint = f"Add the line `{self.line}` to that file yourself, and run this again."
        return SettingsError("settings.dotenv", message, hint)


def cache_commands(app: App, path: str, php: str, user: User) -> list[str]:
    """Return a command for each release whose cached configuration names another directory.

    We never run them. Only the deploy knows the user and the environment that they need.
    """
    exported = os.fsencode("'" + re.sub(r"(['\\])", r"\\\1", path) + "'")
    commands = []
    for release in (app, *site.other_releases(app)):
        shares_env = os.path.realpath(release.env_file) == os.path.realpath(app.env_file)
        with suppress(OSError), open_regular(f"{release.path}/{CONFIG_CACHE}") as file:
            cached = file.read(16 * limits.MIB)
            if shares_env and b"'state_directory'" in cached and exported not in cached:
                words = [php, f"{release.path}/artisan", "config:cache"]
                commands.append(as_user(_cache_builder(release, user), words))
    return commands


def _cache_builder(release: App, user: User) -> int:
    """Laravel runs the PHP in that folder, so it is root's job only if nobody else can write it."""
    folder = os.stat(os.path.dirname(f"{release.path}/{CONFIG_CACHE}"))
    cache = os.stat(f"{release.path}/{CONFIG_CACHE}")
    is_shared = cache.st_uid or (folder.st_mode | cache.st_mode) & 0o022
    return release.owner or folder.st_uid or (user.uid if is_shared else 0)


def as_user(uid: int, words: list[str]) -> str:
    """Return a command line that runs as that user, whoever types it."""
    typist = int(os.environ.get("SUDO_UID") or os.geteuid()) if os.geteuid() == 0 else os.geteuid()
    if uid == typist:
        return shlex.join(words)
    name = User.of(uid).name
    return shlex.join(["sudo", "-u", f"#{name}" if name.isdigit() else name, *words])
