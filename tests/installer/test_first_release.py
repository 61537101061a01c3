"""What 0.1.0 wrote still works, and 0.1.0 still reads a new lock. Its own code does the writing."""

import json
import subprocess
import sys

import pytest

from support import needs
from support.app import flip_a_byte, snapshot
from support.needs import PROJECT
from support.publisher import NATIVE

COMMIT = "4ed4836"


@pytest.fixture
def old(app, work):
    export = [needs.program("git"), "-C", PROJECT, "archive", COMMIT]
    found = subprocess.run(export, capture_output=True)
    if found.returncode:
        pytest.skip(f"needs this repository's commit {COMMIT}")
    (work / "old").mkdir()
    subprocess.run(["tar", "-x", "-C", work / "old"], input=found.stdout, check=True)
    env = {
        "PYTHONPATH": ":".join(
            f"{work}/old/{name}" for name in ("manifests", "launcher", "installer")
        )
    }
    where = app.run(
        sys.executable, "-c", "import queen_installer as it; print(it.__file__)", env=env
    )
    assert where.out.startswith(f"{work}/old/")
    return lambda *words: app.run(sys.executable, "-m", "queen_installer", *words, env=env)


def test_its_tree_lock_mirror_and_launcher_still_work(app, old, release, work):
    old("mirror", work / "mirror", *release.signed).ok()
    source = ("--base-url", work / "mirror/v{version}")
    for command in (["supervisor-install", *source], ["lock", *source], ["vendor"]):
        old(*command).ok()
    assert "manifest_base64" not in app.lock.read_text() and "BYTECODE" in app.vendored.read_text()
    before = snapshot(app.queens_tree), snapshot(work / "mirror")

    app.run(app.vendored, "--version").ok()
    app.launch().ok()
    proof = app.queen("verify", "--json").ok().json
    assert proof["binary"].startswith(str(app.queens_tree)) and proof["signer"]
    assert app.queen("list", "--json").ok().json["installed"][0]["trusted_by"] == "lock"
    assert "verified" in app.queen("mirror", work / "mirror", "--check").ok().out
    assert not app.queen("mirror", work / "mirror", *release.signed, "--json").ok().json["changed"]
    in_place = ("--install-path", app.queens_tree, "--no-launcher", "--json")
    assert not app.install(*source, *in_place).ok().json["changed"]

    app.install(*source, "--locked").ok()
    assert "BYTECODE" not in app.vendored.read_text()
    assert (snapshot(app.queens_tree), snapshot(work / "mirror")) == before
    flip_a_byte(app.binary)
    app.run(app.vendored, "--version").fails(70, "binary.mismatch", app.tree)

    result = app.queen("lock", "--check").fails(1, "pin.lock_unproved")
    result.follow_hint(app, env={"QUEEN_SUPERVISOR_RELEASE_BASE_URL": source[1]})
    app.queen("lock", "--check").ok()


def test_it_reads_a_new_lock_and_a_new_tree(app, old, release):
    app.queen("lock", *release.signed).ok()
    old("lock", "--check").ok()
    old("vendor").ok()
    app.install(*release.signed, "--install-path", app.queens_tree, "--no-launcher").ok()
    app.run(app.vendored, "--version").ok()
    assert json.loads(old("verify", "--json").ok().out)["binary"].endswith(
        f"{NATIVE}/queen-supervisor"
    )
