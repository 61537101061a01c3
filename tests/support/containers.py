"""buildah and podman, in namespaces and a folder of their own, so the host keeps nothing."""

import contextlib
import os
import subprocess
from pathlib import Path

from support import needs
from support.app import base_environment, eventually, finish

PROGRAMS = ("buildah", "podman", "runc", "nsenter", "tini")
BUILD = ("buildah", "bud", "--pull-never", "--layers", "--format=docker", "--isolation=chroot")
# Both tools keep locks and caches in these, whatever storage they are given. Images are kept in
# memory, which is much quicker to fill and to empty.
_PRIVATE = """
    cat /etc/resolv.conf > "$0/resolv.conf"
    for folder in /run /dev/shm /etc/cni "$0/images" "$0/tmp"; do
        if [ -d $folder ]; then mount -t tmpfs -o mode=755 tmpfs $folder; fi
    done
    mkdir /run/upper /run/work
    mount -t overlay -o lowerdir=/var/lib,upperdir=/run/upper,workdir=/run/work overlay /var/lib
    [ -e /etc/resolv.conf ] || install -D "$0/resolv.conf" "$(realpath -m /etc/resolv.conf)"
    touch "$0/ready"
    exec tini -- cat
"""
_CONFIGURATION = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "none"
log_driver = "k8s-file"
init_path = "/usr/bin/tini-static"  # Docker's init is tini too.
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
"""


def require():
    needs.namespaces()
    for name in PROGRAMS:
        needs.program(name)


class Containers:
    """No image is ever pulled, and no container has a network. A build has this host's."""

    def __init__(self, folder, stack):
        require()
        self.folder = folder
        (folder / "tmp").mkdir(parents=True)
        (folder / "images").mkdir()
        (folder / "containers.conf").write_text(_CONFIGURATION)
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/images"\nrunroot = "/run/images"'
        )
        self._env = base_environment(folder) | {
            "TMPDIR": folder / "tmp",
            "CONTAINERS_CONF": folder / "containers.conf",
            "CONTAINERS_STORAGE_CONF": folder / "storage.conf",
        }
        self.cgroup = f"queen-test-{os.urandom(4).hex()}"
        self.alone = ["--pull=never", "--network=none", f"--cgroup-parent=/{self.cgroup}"]
        stack.callback(self._remove_cgroups)
        alone = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # It ends when its input does, and takes every container with it.
        self._holder = stack.enter_context(
            subprocess.Popen([*alone, "sh", "-ec", _PRIVATE, folder], stdin=subprocess.PIPE)
        )
        eventually((folder / "ready").exists)

    def start(self, *command, env=None):
        spaces = f"/proc/{self._holder.pid}/ns"
        enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        return subprocess.Popen(
            [str(word) for word in (*enter, *command)],
            env={name: str(value) for name, value in (self._env | (env or {})).items()},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def call(self, *command, env=None):
        return finish(self.start(*command, env=env), 600)

    def podman(self, *arguments):
        return self.call("podman", *arguments)

    def build(self, dockerfile, context, tag, *options):
        return self.call(*BUILD, "--file", dockerfile, "--tag", tag, *options, context)

    def derive(self, tag, text, context=None):
        dockerfile = self.folder / "Dockerfile"
        dockerfile.write_text(text)
        (self.folder / "empty").mkdir(exist_ok=True)
        self.build(dockerfile, context or self.folder / "empty", tag).ok()

    def run(self, *arguments):
        return self.podman("run", *self.alone, *arguments)

    def path(self, inside):
        """Return a path by which this process reaches a file of those namespaces."""
        return Path(f"/proc/{self._holder.pid}/root{inside}")

    def files(self, image):
        """Return the size of each file in an image."""
        root = self.podman("image", "mount", image).ok().out.strip()
        listing = self.call("find", root, "!", "-type", "d", "-printf", r"/%P\t%s\n").ok().out
        self.podman("image", "unmount", image).ok()
        return {path: int(size) for path, size in (x.split("\t") for x in listing.splitlines())}

    def _remove_cgroups(self):
        top = Path("/sys/fs/cgroup")
        for group in (*top.glob(self.cgroup), *top.glob(f"*/{self.cgroup}")):
            for folder, _, _ in os.walk(group, topdown=False):
                with contextlib.suppress(FileNotFoundError):
                    os.rmdir(folder)
