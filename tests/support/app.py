"""A Laravel app's folder, and the real commands run in it."""

import json
import os
import shutil
import stat
import subprocess
import sys
import time
from pathlib import Path

from support.needs import SEARCH_PATH
from support.publisher import NATIVE, VERSION, sha256

SCRIPTS = Path(sys.executable).parent
PIN_FILE = "vendor/queen-mq/php-client/src/Laravel/Supervisor/Binary/SupervisorBinary.php"


class Result:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err
        assert "Traceback" not in err and "internal.error" not in err, err

    @property
    def json(self):
        return json.loads(self.out)

    def ok(self):
        assert self.code == 0, self.out + self.err
        return self

    def fails(self, exit_code, error_code, *words):
        assert self.code == exit_code and f"[{error_code}]" in self.err, self.out + self.err
        for word in words:
            assert str(word) in self.err, self.err
        return self

    def follow_hint(self, app, **how):
        """Run the first command that the hint gives."""
        command = self.err.partition("hint: ")[2].split("`")[1]
        path = {"PATH": f"{SCRIPTS}:{SEARCH_PATH}"}
        return app.run("sh", "-c", command, **(how | {"env": path | how.get("env", {})})).ok()


class App:
    def __init__(self, path, env):
        self.path, self.env = path, dict(env)
        (path / "storage").mkdir(parents=True)
        (path / "artisan").touch()
        self.pin_client(VERSION)
        self.tree = path / "vendor/queen-supervisor-bin"
        self.queens_tree = path / "storage/queen-supervisor-bin"
        self.state = path / "storage/queen-supervisor"
        self.lock = path / "queen-supervisor.lock"
        self.vendored = path / "vendor/bin/queen-supervisor"
        self.service_launcher = path / "vendor/bin/queen-supervisor-launcher"

    @property
    def binary(self):
        return self.folder() / "queen-supervisor"

    @property
    def receipt(self):
        return self.folder() / "receipt.json"

    def use_tree(self, path):
        self.tree = self.env["QUEEN_SUPERVISOR_INSTALL_PATH"] = path

    def folder(self, version=VERSION, target=NATIVE):
        return self.tree / version / target

    def start(self, *command, env=None, user=None, wrap=(), **popen):
        """`wrap` is a command that runs ours, such as unshare."""
        if user is not None:
            popen |= {"user": user, "group": user, "extra_groups": []}
        merged = {name: str(v) for name, v in (self.env | (env or {})).items() if v is not None}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [str(word) for word in (*wrap, *command)],
            **{"cwd": self.path, "env": merged, "text": True, **pipes, **popen},
        )

    def run(self, *command, **options):
        return finish(self.start(*command, **options))

    def queen(self, *arguments, **options):
        return self.run(SCRIPTS / "queen", *arguments, **options)

    def install(self, *arguments, **options):
        return self.queen("supervisor-install", *arguments, **options)

    def launch(self, *arguments, **options):
        return self.run(SCRIPTS / "queen-supervisor", *(arguments or ["--version"]), **options)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def pin_client(self, version):
        php = f"<?php\nclass Binary\n{{\n    public const VERSION = '{version}';\n}}\n"
        return self.write(PIN_FILE, php)

    def drop_client(self):
        shutil.rmtree(self.path / "vendor/queen-mq")

    def events(self):
        """Return what the sample master has logged."""
        return (self.path / "storage/events").read_text().splitlines()

    def rewrite_binary_and_receipt(self, binary):
        self.binary.write_bytes(binary)
        edit_json(self.receipt, binary_sha256=sha256(binary))


def base_environment(home):
    """Nothing of the caller's, and a proxy on a closed loopback port so that nothing gets out."""
    env = {
        "PATH": SEARCH_PATH,
        "HOME": home,
        "HTTPS_PROXY": "http://127.0.0.1:1",
        "PYTHONWARNINGS": "error::DeprecationWarning,error::PendingDeprecationWarning",
        "NO_PROXY": "localhost,127.0.0.1",
    }
    return env | {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}


def finish(process, seconds=120):
    with process:
        try:
            out, err = process.communicate(timeout=seconds)
        finally:
            process.kill()
    return Result(process.returncode, out, err or "")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def snapshot(folder):
    """Return the mode and content of everything in a folder."""
    return {
        str(path.relative_to(folder)): (
            stat.S_IMODE(path.lstat().st_mode),
            sha256(path.read_bytes()) if path.is_file() else None,
        )
        for path in folder.rglob("*")
    }


def chown_tree(folder, uid):
    for path in (folder, *folder.rglob("*")):
        os.lchown(path, uid, uid)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def in_mounts(script):
    """Return a `wrap` that runs a command after `script`, in a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; cd "$PWD"; exec "$@"', "sh"]


def read_only(*folders):
    return in_mounts("; ".join(f"mount -o bind,ro {f} {f}" for f in folders))


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
