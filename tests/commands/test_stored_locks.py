"""The locks, mirrors and bin/queen that 0.2.0 stored. Its own code does the writing."""

import subprocess
import sys

import pytest

from queen_installer import __version__
from support import needs
from support.app import snapshot

COMMIT = "f820bf1"


@pytest.fixture
def old(app, work):
    export = [needs.program("git"), "-C", needs.PROJECT, "archive", COMMIT]
    found = subprocess.run(export, capture_output=True)
    if found.returncode:
        pytest.skip(f"needs this repository's commit {COMMIT}")
    (work / "old").mkdir()
    subprocess.run(["tar", "-x", "-C", work / "old"], input=found.stdout, check=True)
    path = ":".join(f"{work}/old/{name}" for name in ("manifests", "launcher", "installer"))
    command = (sys.executable, "-m", "queen_installer")
    return lambda *words: app.run(*command, *words, env={"PYTHONPATH": path})


def test_its_lock_and_mirror_open_unchanged_and_its_bin_queen_is_upgraded(app, old, release, work):
    old("mirror", work / "mirror", *release.signed).ok()
    source = ("--base-url", work / "mirror/v{version}")
    old("init", *source).ok()
    assert not (app.path / "bin/.gitattributes").exists()
    before = app.lock.read_bytes(), snapshot(work / "mirror")

    app.queen("mirror", work / "mirror", "--check").ok()
    app.install(*source, "--locked").ok()
    assert app.queen("verify", "--json").ok().json["signer"]
    refused = app.queen("lock", "--check")
    assert refused.code == 1 and all(it in refused.err for it in ("0.2.0", __version__))
    app.queen("init", *source).ok()
    app.queen("lock", "--check").ok()
    assert (app.lock.read_bytes(), snapshot(work / "mirror")) == before
    old("init", *source).fails(73, "filesystem.foreign")  # It cannot downgrade the new file.
