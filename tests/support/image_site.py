"""A Laravel checkout with the printed Dockerfile, a mirror with a login, and their image."""

import os
import shutil
import subprocess
import sys

from support import base_images, laravel, needs, sample_master
from support.app import App, base_environment
from support.containers import Containers
from support.nginx import PASSWORD, USER, nginx
from support.publisher import Publisher
from support.servers import Authority
from support.source import make_dist

IMAGE = "localhost/app:latest"
SECRET = "a-secret-of-the-workstation"


class ImageSite:
    def __init__(self, work, stack, bases):
        """`bases` is a folder for the base images, which outlives `work`."""
        self.work, self.containers = work, Containers(work / "containers", stack)
        self.publisher = Publisher(work / "releases", None)
        self.release = self.publisher.release(binary=sample_master.engine())
        self.app = App(work / "app", base_environment(work / "home"))
        shutil.rmtree(self.app.path)
        laravel.checkout(self.app.path)
        dist = make_dist(self.app.path / "docker/queen")
        base_images.load(self.containers, bases, _download(dist, work / "wheels"))
        self._work_on_it()

        self.authority = Authority(work / "tls")
        mirror = nginx(needs.program("nginx"), work / "nginx", self.release.path, self.authority)
        self.url, self.access_log = stack.enter_context(mirror)
        self.netrc = work / "netrc"
        self.netrc.write_text(f"machine localhost login {USER} password {PASSWORD}\n")

    def _work_on_it(self):
        """Leave the checkout as a developer would, and writable by all as GitLab's runner does."""
        app, root = self.app, ("--trusted-root", "docker/trusted_root.json")
        shutil.copy(self.publisher.trusted_root, app.path / root[1])
        app.write(".env", f"APP_KEY={SECRET}\n")
        laravel.composer(app.path, "install")
        app.queen("init", *self.release.signed, *root).ok()
        app.install(*self.release.signed).ok()
        app.run("php", "artisan", "config:cache").ok()
        app.write("storage/logs/laravel.log", SECRET)
        app.write("Dockerfile.queen", app.queen("service", "dockerfile", *root).ok().out)
        app.run("chmod", "-R", "a+w", ".").ok()

    def build(self, tag=IMAGE, context=None, url=None, login=None):
        context = context or self.app.path
        return self.containers.build(
            context / "Dockerfile.queen",
            context,
            tag,
            *("--build-arg", f"QUEEN_SUPERVISOR_RELEASE_BASE_URL={url or self.url}"),
            *("--secret", login or f"id=netrc,src={self.netrc}"),
            *("--secret", f"id=ca_bundle,src={self.authority.path}"),
        )


def _download(dist, folder):
    """Fetch the pinned packages with this machine's pip, which knows its way to an index."""
    pip = (sys.executable, "-m", "pip", "download", "--quiet", "--require-hashes", "--dest", folder)
    fitting = ("--python-version", base_images.PYTHON_VERSION, "--only-binary", ":all:")
    wanted = ("--find-links", dist, "-r", dist / "requirements.txt")
    done = subprocess.run([*pip, *fitting, *wanted], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for ours in folder.glob("queen_*"):  # The build must find this one in the app.
        os.remove(ours)
    return folder
