"""A host of the test's own: real systemd as PID 1 of private namespaces, with no network.

It has its own users, sudo, units, D-Bus, journal, Redis and supervisord. The machine's files
are read-only in it, and what it writes stays in the test's folder, so it can be booted again.
"""

import compileall
import contextlib
import functools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import laravel, needs
from support.app import SCRIPTS, eventually, finish

PACKAGED_UNITS = "/usr/lib/systemd/system"
_OWN_FOLDERS = (
    PACKAGED_UNITS,
    "/home",
    "/srv",
    "/var/lib",
    "/var/log",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/etc/systemd/system",
    "/etc/supervisor/conf.d",
    "/etc/sudoers.d",
)
_BOOT = """
work=$1 own=$2; shift 2
mount --bind "$work" "$work"
mount -t tmpfs -o mode=755 none /run
mkdir /run/work; mount --bind "$work" /run/work
layers="lowerdir=/etc,upperdir=$work/host/etc-changes,workdir=$work/host/overlay"
mount -t overlay -o "$layers" none /etc
n=0; for kept; do n=$((n + 1)); mkdir /run/kept$n; mount -o bind,ro "$kept" /run/kept$n; done
mount -o remount,bind,ro /
mount -o bind,ro /proc/sys /proc/sys
mount -t sysfs -o ro none /sys
mount -t cgroup2 none /sys/fs/cgroup
for folder in /tmp /var/tmp /dev; do mount -t tmpfs -o mode=755 none $folder; done
chmod 1777 /tmp /var/tmp
for folder in $own; do [ ! -d $folder ] || mount --bind "/run/work/host/root$folder" $folder; done
n=0; for kept; do n=$((n + 1)); mkdir -p "$kept"; mount --move /run/kept$n "$kept"; done
mkdir -p "$work"; mount --move /run/work "$work"
for node in null:3 zero:5 full:7 random:8 urandom:9; do
    mknod -m 666 /dev/${node%:*} c 1 ${node#*:}
done
mknod -m 666 /dev/tty c 5 0; mknod -m 666 /dev/ptmx c 5 2; mkdir /dev/pts /dev/shm
hostname localhost
[ -s /etc/machine-id ] || tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id
exec env -i container=test SYSTEMD_GENERATOR_PATH=/none SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none \\
    /lib/systemd/systemd --unit=multi-user.target
"""
_EARLY = "[Unit]\nDefaultDependencies=no\n"
_ENABLED = "\n[Install]\nWantedBy=multi-user.target\n"
_UNITS = {
    "sysinit.target": _EARLY + "Wants=systemd-journald.service\nAfter=systemd-journald.service",
    "basic.target": "[Unit]\nRequires=sysinit.target dbus.socket\nAfter=sysinit.target dbus.socket",
    "multi-user.target": "[Unit]\nRequires=basic.target dbus.service\nAfter=basic.target",
    "shutdown.target": _EARLY,
    "poweroff.target": _EARLY + "Requires=off.service",
    "off.service": _EARLY + "Requires=shutdown.target\nAfter=shutdown.target\n"
    "SuccessAction=exit-force\n[Service]\nType=oneshot\nExecStart=/bin/true",
    "systemd-journald.socket": _EARLY + "[Socket]\nListenStream=/run/systemd/journal/stdout\n"
    "ListenDatagram=/run/systemd/journal/socket\nPassCredentials=yes",
    "systemd-journald.service": _EARLY + "Requires=systemd-journald.socket\n"
    "After=systemd-journald.socket\n[Service]\nType=notify\nStandardOutput=null\n"
    "ExecStart=/lib/systemd/systemd-journald",
    # Under a name that no list of databases would hold.
    "shop-store.service": "[Service]\nType=notify\nExecStart=/usr/bin/redis-server "
    "--bind 127.0.0.1 --dir /var/lib --supervised systemd --loglevel warning" + _ENABLED,
}
_DEBIANS_UNITS = ("dbus.socket", "dbus.service", "supervisor.service")
# Red Hat's package has other names, and a unit that forks and sets no KillMode.
_RED_HAT_UNIT = (
    "[Service]\nType=forking\nExecStart=/usr/bin/supervisord -c /etc/supervisord.conf" + _ENABLED
)
_RED_HAT_FILES = """
sed 's|^files *=.*|files = supervisord.d/*.ini|' supervisor/supervisord.conf > supervisord.conf
mkdir supervisord.d; umount supervisor/conf.d; rm -r supervisor
"""
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# `make mutate` runs the tests on a changed copy of the product, which has its own command.
COPY = Path(os.environ["MUTATED_COPY"]) if "MUTATED_COPY" in os.environ else None


class Host:
    def __init__(self, work, stack):
        needs.namespaces()
        needs.commands_for_other_users()
        laravel.require()
        services = ("systemctl", "dbus-daemon", "supervisord", "redis-server")
        for program in (*services, "sudo", "setfacl", "git"):
            needs.program(program)
        _compile_the_product()
        self.work, self.env = work, dict(laravel.COMPOSER_ENV)
        for folder in ("etc-changes/systemd", "overlay"):
            (work / "host" / folder).mkdir(parents=True)
        for folder in (*_OWN_FOLDERS, "/var/log/supervisor"):
            self.path(folder).mkdir(parents=True)
        for name, text in _UNITS.items():
            self.write(f"{PACKAGED_UNITS}/{name}", text + "\n")
        for name in _DEBIANS_UNITS:
            shutil.copy(f"/lib/systemd/system/{name}", self.path(PACKAGED_UNITS))
        (work / "host/etc-changes/systemd/journald.conf").write_text(
            "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n"
        )
        self.path("/usr/local/bin/queen").symlink_to(COPY / "queen" if COPY else SCRIPTS / "queen")
        self.enable("shop-store")
        self._cgroup = stack.enter_context(_new_cgroup(work.name))
        self._stack = stack
        self.boot()

    def path(self, inside):
        """Return where the test finds a file of the host's, even while it is down."""
        return self.work / "host/root" / str(inside).lstrip("/")

    def write(self, inside, text):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)

    def enable(self, name):
        wants = self.path("/etc/systemd/system/multi-user.target.wants")
        wants.mkdir(exist_ok=True)
        (wants / f"{name}.service").symlink_to(f"{PACKAGED_UNITS}/{name}.service")

    def add_unit(self, name, text):
        """Install and enable a service as a package would. It starts at the next boot."""
        self.write(f"{PACKAGED_UNITS}/{name}.service", text + _ENABLED)
        self.enable(name)
        self.sh("systemctl daemon-reload").ok()

    def boot(self, until="multi-user.target"):
        spaces = ("--pid", "--mount", "--cgroup", "--net", "--uts", "--ipc")
        unshare = ("unshare", *spaces, "--fork", "--kill-child", "--mount-proc")
        cgroup = self._cgroup / f"boot{len(list(self._cgroup.glob('boot*')))}"
        cgroup.mkdir()
        enter = ("sh", "-ec", f'echo $$ > {cgroup}/cgroup.procs; exec "$@"', "sh")
        ours = {str(COPY or needs.PROJECT), sys.prefix, sys.base_prefix}
        kept = sorted({str(needs.PROJECT), *ours} - {"/usr", "/usr/local"})
        boot = ("sh", "-ec", _BOOT, "sh", self.work, " ".join(_OWN_FOLDERS), *kept)
        self._process = subprocess.Popen(
            [*enter, *unshare, *boot], cwd="/", stdin=subprocess.DEVNULL, start_new_session=True
        )
        self._stack.enter_context(self._process)
        self._stack.callback(self._process.kill)
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")
        self._pid = eventually(children.read_text).strip()
        eventually(Path(f"/proc/{self._pid}/root/run/dbus/system_bus_socket").exists)
        # Only root has a way to systemd other than D-Bus, so this waits for both.
        eventually(lambda: self.sh(f"systemctl is-active {until}", "daemon").code == 0)

    def begin_shutdown(self):
        self.sh("systemctl start --no-block --job-mode=replace-irreversibly poweroff.target")

    def wait_until_down(self):
        self._process.wait(60)

    def reboot(self, until="multi-user.target"):
        self.begin_shutdown()
        self.wait_until_down()
        self.boot(until)

    def start_supervisord(self, *, red_hat=False):
        """As Debian's supervisor.service, or as Red Hat's supervisord.service."""
        if red_hat:
            self.path(f"{PACKAGED_UNITS}/supervisor.service").unlink()
            self.sh(_RED_HAT_FILES, cwd="/etc").ok()
            self.add_unit("supervisord", _RED_HAT_UNIT)
            self.sh("systemctl start supervisord").ok()
        else:
            self.enable("supervisor")
            self.sh("systemctl daemon-reload; systemctl start supervisor").ok()
        eventually(lambda: self.sh("test -S /run/supervisor.sock").code == 0)

    def add_user(self, name, *, sudo=False):
        self.sh(f"useradd --create-home --shell /bin/bash {name}; chmod 755 /home/{name}").ok()
        if sudo:
            self.write(f"/etc/sudoers.d/{name}-admin", f"{name} ALL=(ALL) NOPASSWD: ALL\n")

    def start(self, script, user="root", cwd="/", env=None):
        """Begin a script as a user would type it: in bash, after `cd`, ending at an error."""
        pairs = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        login = f"export HOME=~{user} USER={user}; cd {shlex.quote(str(cwd))}\n"
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        shell = ["env", "-i", f"PATH={PATH}", *pairs, "bash", "-ec", login + script]
        return subprocess.Popen(
            ["nsenter", "--target", self._pid, "--all", *become, *shell],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def sh(self, script, user="root", cwd="/", env=None):
        return finish(self.start(script, user, cwd, env))


@functools.cache
def _compile_the_product():
    """On the host, Python cannot save its bytecode, and would compile for every command."""
    for folder in ("manifests", "launcher", "installer"):
        compileall.compile_dir(COPY or needs.PROJECT / folder, quiet=1)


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
