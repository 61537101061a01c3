"""A state directory as a master leaves it, for tests that spoil one thing in it."""

import fcntl
import json
import os
import pty
import struct
import termios
import time
from contextlib import contextmanager, suppress

from support.app import SCRIPTS

INSTANCE = "a1b2c3"


def pool(**changes):
    return {
        "supervisor": "main",
        "queue": "default",
        "desired": 2,
        "running": 2,
        "draining": 0,
        "pids": [101, 102],
        "depth": 5,
        "depth_available": True,
        "healthy": True,
        "restart_state": "closed",
        "restart_failures": 0,
    } | changes


def configuration(**changes):
    pools = [{"name": "main", "timeout": 60, "retry_after": 90, "max_processes": 4}]
    times = {"heartbeat_timeout": 60, "control_ttl": 3600, "shutdown_grace": 75, "poll_interval": 3}
    return times | {"process_limit": 256, "supervisors": pools} | changes


def status_document(**changes):
    return {
        "schema": "queen.supervisor.status/v1",
        "engine": "rust",
        "state": "running",
        "pid": 100,
        "instance_id": INSTANCE,
        "updated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "updated_at_epoch": int(time.time()),
        "paused": False,
        "stopping": False,
        "draining": 0,
        "pool_status": [pool()],
        "configuration": configuration(),
    } | changes


def in_terminal(app, *words, **options):
    """Return what `queen` shows on a terminal of 80 columns."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command, shown = (SCRIPTS / "queen", *words), b""
    with (
        open(ours, "rb", 0) as screen,
        app.start(*command, stdout=theirs, stderr=theirs, **options),
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode().replace("\r\n", "\n")


class StateFolder:
    def __init__(self, path, stack):
        self.path, self._stack = path, stack
        path.mkdir(0o700)
        self.write("control.lock", "")
        self.set_pid(100)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(0o700, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(0o600)
        return path

    def set_pid(self, pid, **changes):
        self.write("supervisor.lock", {"pid": pid, "instance_id": INSTANCE})
        self.status(pid=pid, **changes)

    def status(self, *, without=(), **changes):
        """By rename, as a master writes it."""
        document = {k: v for k, v in status_document(**changes).items() if k not in without}
        return self.write(".next", document).rename(self.path / "status.json")

    @contextmanager
    def control_lock(self):
        """A master holds it to read a control, so a command never sees half of that step."""
        with open(self.path / "control.lock") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            yield

    def hold(self, name="supervisor.lock"):
        fd = os.open(self.path / name, os.O_RDWR)
        self._stack.callback(os.close, fd)
        fcntl.flock(fd, fcntl.LOCK_EX)
        return self
