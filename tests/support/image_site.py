"""A Laravel app with an image of its own, a mirror with a login, and the commands of the docs."""

import re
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
# Like many a file from an editor, it has no line break at its end.
DOCKERFILE = f"""\
FROM php:8.4-fpm AS app
WORKDIR {APP_DIR}
COPY . .
RUN composer install --no-dev && chown -R www-data: storage && chmod -R 775 storage \\
    && chmod 777 bootstrap/cache
ENTRYPOINT ["sh", "{APP_DIR}/entrypoint.sh"]
CMD ["php", "-S", "127.0.0.1:8000", "-t", "public"]"""
# The log and the disk are as a new Laravel app has them.
_FILES = {
    "Dockerfile": DOCKERFILE,
    ".dockerignore": ".env\n*.yaml\n",
    "entrypoint.sh": 'export FROM_ENTRYPOINT=kept\nphp artisan config:cache\nexec "$@"\n',
    "config/shop.php": "<?php return ['password' => env('DB_PASSWORD')];",
    "public/index.php": "<?php echo @file_get_contents('../storage/app/invoice') ?: 'the web';",
    "config/filesystems.php": """<?php return ['default' => 'local', 'disks' => [
        'local' => ['driver' => 'local', 'root' => storage_path('app')],
    ]];""",
    "config/logging.php": """<?php return ['default' => 'stack', 'channels' => [
        'stack' => ['driver' => 'stack', 'channels' => explode(',', env('LOG_STACK', 'single'))],
        'single' => ['driver' => 'single', 'path' => storage_path('logs/laravel.log')],
        'stderr' => [
            'driver' => 'monolog',
            'handler' => Monolog\\Handler\\StreamHandler::class,
            'with' => ['stream' => 'php://stderr'],
        ],
    ]];""",
}
# Nothing is pushed. The tests themselves do what Compose and kubectl are asked to.
_STAND_INS = {
    "docker": """
        command=$1; shift
        for word; do shift; [ "$word" = --push ] || set -- "$@" "$word"; done
        case $command in
            build) exec {build} $BUILD_OPTIONS "$@" ;;
            run|create) exec podman $command {alone} $RUN_OPTIONS "$@" ;;
            compose) [ "$1" = up ] && exec cat compose.yaml ;;
            *) exec podman $command "$@" ;;
        esac
    """,
    "kubectl": '[ "$1 $2" = "apply -f" ] && exec cat "$3"',
}


def as_the_comments_show(text):
    """Keep the image's entrypoint and mount the storage, by doing what a file's comments say."""
    text, renamed = re.subn(r"rename this key to `(\w+)`\.\n( +)\w+:", r"\n\2\1:", text)
    text, uncommented = re.subn(r"(?m)^( +)# ( *- \{.*|volumes:|volumeMounts:)$", r"\1\2", text)
    assert renamed == 1 and uncommented
    return text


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
        self.containers.build(self.app.path / "Dockerfile", self.app.path, APP, "--target=app").ok()
        for name in (".env", ".npmrc", "storage/oauth-private.key", "database/database.sqlite"):
            self.app.write(name, f"KEY={SECRET}\n")

    def _commit_the_app(self):
        app = self.app
        shutil.rmtree(app.path)
        laravel.checkout(app.path)
        for name, text in _FILES.items():
            app.write(name, text)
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
        """Build the printed stages as a file of their own, on the image `app`. Or build `text`."""
        file = self.work / "Dockerfile.queen"
        file.write_text(text or self.dockerfile())
        context = context or self.app.path
        return self.containers.build(file, context, tag, *(options or self.mirror()))
