"""A sample master, packed as a `#!` engine. It is as strict as Queen 0.8.1 is documented to be.

It holds `supervisor.lock` for life, waits for `control.lock` without a timeout, and drains and
exits with 1 on any bad control. One worker is always in the middle of a job. What happens is
appended to `storage/events`.
"""

import contextlib
import fcntl
import json
import os
import re
import signal
import stat
import sys
import time

VERSION = "0.6.0"
CONTROL_KEYS = {
    "command": str,
    "nonce": str,
    "instance_id": str,
    "requested_at": str,
    "requested_at_epoch": int,
    "expires_at_epoch": int,
}
CONTROL_TTL, POLL_SECONDS, JOB_SECONDS = 300, 0.01, 0.5


def stamp(epoch):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch))


def require(condition, what):
    if not condition:
        raise ValueError(what)


class Master:
    def __init__(self, app):
        self.app, self.instance = app, os.urandom(8).hex()
        setting = os.environ.get("QUEEN_SUPERVISOR_STATE_DIRECTORY", "storage/queen-supervisor")
        self.folder = os.path.join(app, setting)
        self.state, self.worker = "running", 0

    def event(self, text):
        with open(f"{self.app}/storage/events", "a") as log:
            log.write(f"{text}\n")

    def open(self, name, flags):
        file = open(os.open(f"{self.folder}/{name}", flags | os.O_NOFOLLOW, 0o600), "r+")  # noqa: SIM115
        found = os.fstat(file.fileno())
        require(
            (found.st_mode, found.st_uid) == (stat.S_IFREG | 0o600, os.geteuid()), f"unsafe {name}"
        )
        return file

    @contextlib.contextmanager
    def control_lock(self):
        with self.open("control.lock", os.O_RDWR | os.O_CREAT) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def start(self):
        with contextlib.suppress(FileExistsError):
            os.mkdir(self.folder, 0o700)
        found = os.lstat(self.folder)
        require(
            (found.st_mode, found.st_uid) == (stat.S_IFDIR | 0o700, os.geteuid()), "unsafe folder"
        )
        self.start_worker()
        with self.control_lock():
            self.lock = self.open("supervisor.lock", os.O_RDWR | os.O_CREAT)
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.lock.truncate()
            json.dump({"pid": os.getpid(), "instance_id": self.instance}, self.lock)
            self.lock.flush()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self.on_signal)
        self.event(f"started {os.getpid()}")

    def start_worker(self):
        """A signal kills it midway. Only the master's word lets it finish."""
        hears, self.tells = os.pipe()
        self.worker = os.fork()
        if not self.worker:
            os.close(self.tells)
            if os.read(hears, 1):
                time.sleep(JOB_SECONDS)
                self.event("job finished")
            os._exit(0)

    def on_signal(self, number, _):
        self.event(signal.Signals(number).name)
        self.state = "terminating"

    def read_control(self):
        with self.control_lock():
            if not os.path.lexists(f"{self.folder}/control.json"):
                return
            with self.open("control.json", os.O_RDWR) as file:
                text = file.read()
            os.unlink(f"{self.folder}/control.json")
        control, now = json.loads(text), time.time()
        require({key: type(value) for key, value in control.items()} == CONTROL_KEYS, "keys")
        require(re.fullmatch("[0-9a-f]{32}", control["nonce"]), "nonce")
        require(control["instance_id"] == self.instance, "instance")
        require(control["requested_at"] == stamp(control["requested_at_epoch"]), "stamp")
        require(control["expires_at_epoch"] == control["requested_at_epoch"] + CONTROL_TTL, "ttl")
        require(control["requested_at_epoch"] <= now < control["expires_at_epoch"], "time")
        states = {"pause": "paused", "continue": "running", "terminate": "terminating"}
        require(control["command"] in states, "command")
        self.event(f"{control['command']} {control['nonce']}")
        if self.state != "terminating":
            self.state = states[control["command"]]

    def publish(self):
        pool = {"supervisor": "main", "queue": "default", "desired": 1, "running": 1, "draining": 0}
        pool |= {"pids": [self.worker], "depth": 0, "depth_available": True, "healthy": True}
        pool |= {"restart_state": "closed", "restart_failures": 0}
        status = {
            "schema": "queen.supervisor.status/v1",
            "engine": "sample",
            "engine_version": VERSION,
            "state": self.state,
            "pid": os.getpid(),
            "instance_id": self.instance,
            "updated_at": stamp(time.time()),
            "updated_at_epoch": int(time.time()),
            "paused": self.state == "paused",
            "stopping": self.state in ("terminating", "stopped"),
            "pool_status": [pool],
            "configuration": {
                "heartbeat_timeout": 60,
                "control_ttl": CONTROL_TTL,
                "shutdown_grace": 20,
            },
        }
        with self.open(".status", os.O_RDWR | os.O_CREAT | os.O_TRUNC) as file:
            json.dump(status, file)
        os.rename(f"{self.folder}/.status", f"{self.folder}/status.json")

    def run(self):
        try:
            self.start()
            while self.state != "terminating":
                self.publish()
                time.sleep(POLL_SECONDS)
                self.read_control()
        except (ValueError, OSError) as error:
            self.event(f"failed: {error}")
            return 1
        self.publish()
        os.write(self.tells, b".")
        os.waitpid(self.worker, 0)
        self.state = "stopped"
        self.publish()
        return 0


if __name__ == "__main__":
    if sys.argv[1:] == ["--version"]:
        print("queen-supervisor", VERSION)
    else:
        options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
        sys.exit(
            Master(os.path.dirname(os.path.abspath(options.get("--artisan", "artisan")))).run()
        )
