"""The locks, mirrors and bin/queen that each release stored. Its own code does the writing."""

import subprocess
import sys

import pytest

from queen_installer import __version__
from support import needs, repository
from support.app import snapshot

COMMITS = {"0.1.0": "4ed4836", "0.2.0": "f820bf1", "0.3.0": "7f9d523"}


@pytest.fixture
def old(app, work, request):
    commit = COMMITS[getattr(request, "param", "0.2.0")]
    export = [needs.program("git"), "-C", needs.PROJECT, "archive", commit]
    found = subprocess.run(export, capture_output=True)
    if found.returncode:
        pytest.skip(f"needs this repository's commit {commit}")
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


@pytest.mark.parametrize("old", COMMITS, indirect=True)
def test_its_lock_is_checked_as_it_always_was_with_either_line_ending(app, old, release, request):
    old("lock", *release.signed).ok()
    app.write(".gitattributes", "* text=auto eol=lf\n")  # Laravel's own
    repository.commit(app.path)
    written = app.lock.read_bytes()
    for ending in (b"\n", b"\r\n"):
        app.lock.write_bytes(written.replace(b"\n", ending))
        if request.node.callspec.params["old"] == "0.1.0":  # It kept no proof.
            app.queen("lock", "--check").fails(1, "pin.lock_unproved")
        else:
            app.queen("lock", "--check").ok()
