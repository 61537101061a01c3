"""Print the megabytes that each route adds to a host or an image, apart from the engine.

Run it as root, with PYTHONPATH=tests. It builds the images as the tests do.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.base_images import PHP
from support.image_site import IMAGE, ImageSite

PYTHON = "RUN apt-get update && apt-get install --yes --no-install-recommends python3"
TIDY = "rm -rf /var/lib/apt/lists/* /var/cache/apt /var/cache/debconf/*-old /var/lib/dpkg/*-old"


def size_of(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def on_a_host(site):
    app, venv = site.app, site.work / "venv"
    dist = app.path / "docker/queen"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", packages]
    subprocess.run([*pip, "--find-links", dist, "-r", dist / "requirements.txt"], check=True)
    yield "host: bin/queen and the lock", size_of(app.path / "bin") + app.lock.stat().st_size
    yield "host: the full tool, in a virtual environment", size_of(venv)


def in_an_image(site):
    def added_by(image):
        base = site.containers.files(PHP)
        return {p: size for p, size in site.containers.files(image).items() if p not in base}

    site.build().ok()
    added = added_by(IMAGE)
    export = {path: size for path, size in added.items() if path.startswith("/opt/")}
    engine = [p for p in export if "/linux-" in p and p.endswith(("/queen-supervisor", ".tar.gz"))]
    beside_engine = sum(size for path, size in export.items() if path not in engine)
    yield "image: the export, less the engine and its archive", beside_engine
    yield "image: tini", added["/usr/bin/tini"]
    site.containers.derive("with-python", f"FROM {PHP}\n{PYTHON} && {TIDY}\n")
    yield "image: Debian's python3, which is not needed", sum(added_by("with-python").values())


def main():
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-sizes-")))
        site = ImageSite(work, stack, work / "bases")
        for route, size in (*on_a_host(site), *in_an_image(site)):
            print(f"{route:55} {size / 1e6:7.2f} MB")


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as reason:
        print(f"Sizes were not measured: that {reason}.")
