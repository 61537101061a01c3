"""Stand-ins for the images that the printed Dockerfile names, made from Debian's packages.

Set QUEEN_TEST_IMAGE_CACHE to a folder to keep Debian's files between runs.
"""

import fcntl
import os
import subprocess
from pathlib import Path

from support import needs

PHP = "docker.io/library/php:8.4-cli"
COMPOSER = "docker.io/library/composer:2"
PYTHON = "docker.io/library/python:3.13-slim"
PYTHON_VERSION = "3.11"  # What the stand-in really has.

_MAKE = """
    unshare --mount --pid --fork debootstrap --variant=minbase bookworm root
    echo force-unsafe-io > root/etc/dpkg/dpkg.cfg.d/unsafe-io
    printf '#!/bin/sh\\nexit 101\\n' | install /dev/stdin root/usr/sbin/policy-rc.d
    add() {
        unshare --mount --pid --fork --mount-proc=/proc --root=root \\
            env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
        rm -f root/var/cache/apt/archives/*.deb root/var/cache/apt/*.bin
    }
    add php-cli php-laravel-framework php-redis
    tar -C root --exclude './var/lib/apt/lists/*' -cf php.tar .
    add composer python3-venv
    tar -C root -cf tools.partial .
    rm -r root
    mv tools.partial tools.tar
"""


def debian(folder):
    """Return two file systems: PHP with Laravel and no Python, and that with the build's tools."""
    needs.program("debootstrap")
    folder = Path(os.environ.get("QUEEN_TEST_IMAGE_CACHE") or folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Other workers of this run wait, and then use it.
        if not (folder / "tools.tar").exists():
            env = os.environ | {"PATH": needs.SEARCH_PATH}
            script = ["sh", "-ec", f"rm -rf root; {_MAKE}"]
            done = subprocess.run(script, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return folder / "php.tar", folder / "tools.tar"


def load(containers, folder, wheels):
    """The stand-in for Python's image has no index: its pip finds only what is in `wheels`."""
    php, tools = debian(folder)
    path = ["--change", "ENV PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin"]
    # As php:*-fpm has them.
    fpm = ["--change", "STOPSIGNAL SIGQUIT", "--change", 'CMD ["php-fpm"]']
    containers.podman("import", *path, *fpm, php, PHP).ok()
    offline = ["--change", "ENV COMPOSER_ALLOW_SUPERUSER=1 COMPOSER_DISABLE_NETWORK=1"]
    containers.podman("import", *path, *offline, tools, COMPOSER).ok()
    text = f"FROM {COMPOSER}\nCOPY . /wheels\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels\n"
    containers.derive(PYTHON, text, wheels)
