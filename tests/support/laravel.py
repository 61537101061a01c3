"""A real Laravel app on Redis, whose stand-in for Queen's client is installed by real Composer.

The app's files are in `laravel_site/`, and the client's in its `packages/php-client/`.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import needs
from support.app import edit_json, eventually
from support.publisher import VERSION

SOURCE = Path(__file__).with_name("laravel_site")
CLIENT = "packages/php-client"
CLIENT_OF_ENGINE = {"0.6.0": "2.0.0", "0.7.0": "2.1.0", "0.8.0": "2.3.0", "0.8.1": "2.5.0"}
COMPOSER_ENV = {
    "COMPOSER_DISABLE_NETWORK": "1",
    "COMPOSER_ALLOW_SUPERUSER": "1",
    "COMPOSER_NO_INTERACTION": "1",
    "COMPOSER_NO_AUDIT": "1",
}
_IGNORED = "/vendor\n/.env\n/storage/queen-supervisor*\n"


def require():
    needs.linux()
    needs.program("composer")
    found = "exit((int) !(stream_resolve_include_path('Illuminate/autoload.php') && class_exists('Redis')));"  # noqa: E501
    if subprocess.run([needs.program("php"), "-r", found]).returncode:
        pytest.skip("needs php-laravel-framework and php-redis")


def checkout(path, version=VERSION):
    """Write the app as git would have it: with composer.lock, and with no vendor/ or .env."""
    require()
    shutil.copytree(SOURCE, path, dirs_exist_ok=True)
    (path / ".gitignore").write_text(_IGNORED)
    for folder in ("storage/app", "storage/logs", "storage/framework", "bootstrap/cache"):
        (path / folder).mkdir(parents=True, exist_ok=True)
        (path / folder / ".gitignore").write_text("*\n!.gitignore\n")
    set_engine(path, version)
    return path


def set_engine(path, version):
    """Move composer.lock to the client that pins this engine. vendor/ is left as it is."""
    pin = "src/Laravel/Supervisor/Binary/SupervisorBinary.php"
    text = (SOURCE / CLIENT / pin).read_text()
    (path / CLIENT / pin).write_text(text.replace("'0.6.0'", f"'{version}'"))
    edit_json(path / CLIENT / "composer.json", version=CLIENT_OF_ENGINE[version])
    composer(path, "update", "--no-install", "--no-scripts")


def configure(path, **defaults):
    """Change the defaults of variables in config/, so that one release differs from the others."""
    for name, value in defaults.items():
        call, found = re.compile(rf"env\('{name}'(, ('([^'\\]|\\.)*'|[\w.]+))?\)"), 0
        literal = "'{}'".format(re.sub(r"['\\]", r"\\\g<0>", str(value)))
        new = f"env('{name}', {'null' if value is None else literal})"
        for file in (path / "config").glob("*.php"):
            text, count = call.subn(new.replace("\\", r"\\"), file.read_text())
            file.write_text(text)
            found += count
        assert found, f"config/ does not read {name}"


def composer(path, *arguments):
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": needs.SEARCH_PATH, "COMPOSER_HOME": home, **COMPOSER_ENV}
        command = ["composer", *arguments]
        done = subprocess.run(command, cwd=path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def dotenv(redis_socket, name="shop", **more):
    """Return the text of a .env. Apps of different names have different queues."""
    values = {"APP_NAME": name, "REDIS_HOST": redis_socket, "REDIS_PORT": 0, **more}
    return "".join(f"{key}={value}\n" for key, value in values.items())


def redis_command(folder):
    """Redis listens only on `folder/redis.sock`, which any user may open, and saves there."""
    socket = ["--port", "0", "--unixsocket", f"{folder}/redis.sock", "--unixsocketperm", "777"]
    return [needs.program("redis-server"), *socket, "--dir", str(folder), "--loglevel", "warning"]


@contextlib.contextmanager
def redis(folder):
    folder.mkdir(exist_ok=True)
    with subprocess.Popen(redis_command(folder), stdout=subprocess.DEVNULL) as process:
        try:
            eventually((folder / "redis.sock").exists)
            yield folder / "redis.sock"
        finally:
            process.kill()


class Jobs:
    """What the jobs of `php artisan job:push NAME` recorded. app/Kernel.php has its options."""

    def __init__(self, storage):
        self.storage = storage

    def records(self, name, event):
        log = self.storage / "logs/jobs.log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [r for r in map(json.loads, lines) if (r["job"], r["event"]) == (name, event)]

    def started(self, name):
        return eventually(lambda: self.records(name, "started"))[0]

    def finished(self, name):
        return eventually(lambda: self.records(name, "finished"))[0]

    def let_finish(self, name):
        """End a job that was pushed with --hold."""
        os.close(os.open(self.storage / f"app/finish-{name}", os.O_CREAT, 0o644))

    def ran_once(self, name):
        return len(self.records(name, "started")) == len(self.records(name, "finished")) == 1
