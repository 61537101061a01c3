"""A Laravel app with an image of its own, a mirror with a login, and the commands of the docs."""

import shlex
import shutil

from support import base_images, laravel, needs, sample_master
from support.app import SCRIPTS, App, base_environment
from support.containers import BUILD, Containers
from support.nginx import PASSWORD, USER, nginx
from support.publisher import Publisher
from support.recipes import blocks
from support.servers import Authority

PAGE = "deploy-image.md"
APP, IMAGE = "localhost/app", "localhost/workers"
APP_DIR = "/var/www/html"
SECRET = "a-secret-of-the-workstation"
DOCKERFILE = f"""\
FROM php:8.4-fpm
WORKDIR {APP_DIR}
COPY . .
RUN composer install --no-dev && chown -R www-data: storage && chmod -R 775 storage
CMD ["php", "-S", "127.0.0.1:8000", "-t", "public"]
"""
# Nothing is pushed. The tests themselves do what Compose and kubectl are asked to.
_STAND_INS = {
    "docker": """
        command=$1; shift
        for word; do shift; [ "$word" = --push ] || set -- "$@" "$word"; done
        case $command in
            build) exec {build} $BUILD_OPTIONS "$@" ;;
            run|create) exec podman $command {alone} $RUN_OPTIONS "$@" ;;
            compose) [ "$1" = --file ] && exec cat "$2" ;;
            *) exec podman $command "$@" ;;
        esac
    """,
    "kubectl": '[ "$*" = "apply -f -" ] && exec cat',
}


class ImageSite:
    def __init__(self, work, stack):
        self.work, self.containers = work, Containers(work / "containers", stack)
        self.publisher = Publisher(work / "releases", None)
        self.release = self.publisher.release(binary=sample_master.engine())
        self.authority = Authority(work / "tls")
        mirror = nginx(needs.program("nginx"), work / "nginx", self.release.path, self.authority)
        self.url, self.access_log = stack.enter_context(mirror)
        self.netrc = self.containers.folder / ".netrc"
        self.netrc.write_text(f"machine localhost login {USER} password {PASSWORD}\n")
        (work / "bin").mkdir()
        words = {"build": shlex.join(BUILD), "alone": shlex.join(self.containers.alone)}
        for name, script in _STAND_INS.items():
            (work / "bin" / name).write_text(f"#!/bin/sh\n{script.format(**words)}")
            (work / "bin" / name).chmod(0o755)

        self.app = App(work / "app", base_environment(work / "home"))
        self._commit_the_app()
        base_images.load(self.containers)
        self.containers.build(self.app.path / "Dockerfile", self.app.path, APP).ok()
        for name in (".env", ".npmrc", "storage/oauth-private.key", "database/database.sqlite"):
            self.app.write(name, f"KEY={SECRET}\n")

    def _commit_the_app(self):
        app = self.app
        shutil.rmtree(app.path)
        laravel.checkout(app.path)
        app.write("Dockerfile", DOCKERFILE)
        app.write("public/index.php", "<?php echo 'the web';")
        source = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": self.release.path}
        self.follow("Prepare the app", env=source).ok()
        app.run("rm", "-r", "vendor").ok()
        shutil.copytree(app.path, self.work / "committed")

    def clone(self, path):
        return shutil.copytree(self.work / "committed", path)

    def mirror(self, url=None, login=None):
        """Return the options of a build that downloads from the mirror."""
        return [
            f"--build-arg=QUEEN_SUPERVISOR_RELEASE_BASE_URL={url or self.url}",
            f"--secret={login or f'id=netrc,src={self.netrc}'}",
            f"--secret=id=ca_bundle,src={self.authority.path}",
        ]

    def sh(self, script, cwd=None, env=None):
        """Run commands as a developer would type them. Builds get their engine from the mirror."""
        usual = laravel.COMPOSER_ENV | {
            "PATH": f"{self.work}/bin:{SCRIPTS}:{needs.SEARCH_PATH}",
            "QUEEN_SUPERVISOR_TRUSTED_ROOT": self.publisher.trusted_root,
            "BUILD_OPTIONS": " ".join(self.mirror()),
        }
        script = f"set -o pipefail; cd {cwd or self.app.path}\n{script}"
        return self.containers.call("bash", "-ec", script, env=usual | (env or {}))

    def follow(self, heading, cwd=None, env=None):
        return self.sh(blocks(PAGE, heading)[0], cwd, env)

    def dockerfile(self, base="app"):
        return self.app.queen("service", "dockerfile", "--base", base).ok().out

    def build(self, tag=IMAGE, context=None, text=None, options=None):
        """Build the printed Dockerfile, or `text`."""
        file = self.work / "Dockerfile.queen"
        file.write_text(text or self.dockerfile())
        context = context or self.app.path
        return self.containers.build(file, context, tag, *(options or self.mirror()))
