"""Print the megabytes that each route adds to a host or an image, apart from the engine.

Run it as root, with PYTHONPATH=tests. It builds the images as the tests do.
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.image_site import APP, IMAGE, ImageSite
from support.source import make_dist


def size_of(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def on_a_host(site):
    app, venv = site.app, site.work / "venv"
    dist = make_dist(site.work / "dist")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", packages]
    subprocess.run([*pip, "--find-links", dist, "-r", dist / "requirements.txt"], check=True)
    yield "host: bin/queen and the lock", size_of(app.path / "bin") + app.lock.stat().st_size
    yield "host: the full tool, in a virtual environment", size_of(venv)


def in_an_image(site):
    site.build().ok()
    base = site.containers.files(APP)
    added = {path: size for path, size in site.containers.files(IMAGE).items() if path not in base}
    engine = [p for p in added if "/linux-" in p and p.endswith(("/queen-supervisor", ".tar.gz"))]
    beside_engine = sum(size for path, size in added.items() if path not in engine)
    yield "image: the export, less the engine and its archive", beside_engine


def main():
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="queen-sizes-")))
        site = ImageSite(work, stack)
        for route, size in (*on_a_host(site), *in_an_image(site)):
            print(f"{route:55} {size / 1e6:7.2f} MB")


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as reason:
        print(f"Sizes were not measured: that {reason}.")
