"""Real service managers, each started on a definition that `queen service` printed."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from support import needs
from support.app import eventually

NAME = "queen-supervisor"
# PID 1 of namespaces of its own, with nothing of the host's writable but the test's folder.
_BOOT = """
mount --bind "$1" "$1"
mount -o remount,bind,ro /
mount -o bind,ro /proc/sys /proc/sys
mount -t sysfs -o ro none /sys
mount -t cgroup2 none /sys/fs/cgroup
for folder in /run /tmp /var/tmp /var/lib /dev; do mount -t tmpfs -o mode=755 none $folder; done
chmod 1777 /tmp /var/tmp
for node in null:3 zero:5 full:7 random:8 urandom:9; do
    mknod -m 666 /dev/${node%:*} c 1 ${node#*:}
done
mknod -m 666 /dev/tty c 5 0; mknod -m 666 /dev/ptmx c 5 2; mkdir /dev/pts /dev/shm
exec env -i container=test SYSTEMD_UNIT_PATH="$1/units" SYSTEMD_GENERATOR_PATH=/none \\
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none /lib/systemd/systemd --unit=basic.target
"""


def _output(*command):
    return subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=60
    )


class Supervisord:
    kind = "supervisord"

    def __init__(self, work, stack):
        self.work, self.stack = work, stack
        self.programs = needs.program("supervisord"), needs.program("supervisorctl")

    def start(self, definition):
        (self.work / "program.conf").write_text(definition)
        self.config = self.work / "supervisord.conf"
        self.config.write_text(
            f"[supervisord]\nnodaemon=true\nsilent=true\nlogfile={self.work}/log\n"
            f"pidfile={self.work}/pid\nchildlogdir={self.work}\n"
            f"[unix_http_server]\nfile={self.work}/socket\n"
            f"[supervisorctl]\nserverurl=unix://{self.work}/socket\n"
            "[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
            "[include]\nfiles=program.conf\n"
        )
        process = self.stack.enter_context(subprocess.Popen([self.programs[0], "-c", self.config]))
        self.stack.callback(process.terminate)
        return "RUNNING" in eventually(lambda: self._settled(self._ctl("status").stdout))

    def main_pid(self):
        return int(self._ctl("pid").stdout)

    def stop(self):
        assert self._ctl("stop").returncode == 0

    def start_again(self):
        return self._ctl("start").returncode == 0

    def _settled(self, status):
        return status if "RUNNING" in status or "BACKOFF" in status else None

    def _ctl(self, action):
        return _output(self.programs[1], "-c", self.config, action, NAME)


class Systemd:
    kind = "systemd"

    def __init__(self, work, stack):
        needs.namespaces()
        needs.program("systemd-analyze")
        self.work, self.stack, self.log = work, stack, work / "log"

    def start(self, definition):
        units = self.work / "units"
        units.mkdir()
        for target in ("basic", "sysinit", "shutdown"):
            (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
        (units / f"{NAME}.service").write_text(definition)
        (units / f"{NAME}.service.d").mkdir()  # There is no journal here.
        (units / f"{NAME}.service.d/log.conf").write_text(
            f"[Service]\nStandardOutput=append:{self.log}"
        )
        self.log.touch()
        cgroup = self.stack.enter_context(_new_cgroup(self.work.name))
        spaces = ("--pid", "--mount", "--cgroup", "--net", "--uts", "--ipc")
        unshare = ("unshare", *spaces, "--fork", "--kill-child", "--mount-proc")
        enter = ("sh", "-ec", f'echo $$ > {cgroup}/cgroup.procs; exec "$@"', "sh")
        process = subprocess.Popen([*enter, *unshare, "sh", "-ec", _BOOT, "sh", self.work], cwd="/")
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        self.pid = eventually(
            Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text
        ).strip()
        eventually(Path(f"/proc/{self.pid}/root/run/systemd/private").exists)
        eventually(lambda: self.inside("systemctl", "is-active", "basic.target").returncode == 0)
        return self.start_again()

    def inside(self, *command):
        return _output("nsenter", "--target", self.pid, "--all", *command)

    def main_pid(self):
        return int(self.inside("systemctl", "show", "--value", "-p", "MainPID", NAME).stdout)

    def stop(self):
        assert self.inside("systemctl", "stop", NAME).returncode == 0

    def start_again(self):
        started = self.inside("systemctl", "start", NAME)
        print(started.stderr, self.log.read_text())  # Shown on failure.
        return started.returncode == 0


@contextlib.contextmanager
def _new_cgroup(name):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((mount[1] for mount in mounts if mount[2] == "cgroup2" and "rw" in mount[3]), None)
    if top is None:
        pytest.skip("needs a writable cgroup2 mount")
    ours = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    cgroup = Path(f"{top}{ours}", name)
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
