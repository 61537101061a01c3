"""What 0.1.0 and 0.2.0 wrote still works, and they read what we write. Their own code is run."""

import json
import shutil
import subprocess
import sys

import pytest

from support import needs
from support.app import flip_a_byte, snapshot
from support.needs import PROJECT
from support.publisher import NATIVE

FIRST, SECOND = "4ed4836", "f820bf1"
each_release = pytest.mark.parametrize("old", [FIRST, SECOND], indirect=True)


@pytest.fixture
def old(request, app, work):
    commit = getattr(request, "param", FIRST)
    export = [needs.program("git"), "-C", PROJECT, "archive", commit]
    found = subprocess.run(export, capture_output=True)
    if found.returncode:
        pytest.skip(f"needs this repository's commit {commit}")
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


def test_the_first_tree_lock_mirror_and_launcher_still_work(app, old, release, work):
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


@each_release
def test_each_reads_a_new_lock_and_a_new_tree(app, old, release):
    app.queen("lock", *release.signed).ok()
    old("lock", "--check").ok()
    old("vendor").ok()
    app.install(*release.signed, "--install-path", app.queens_tree, "--no-launcher").ok()
    app.run(app.vendored, "--version").ok()
    assert json.loads(old("verify", "--json").ok().out)["binary"].endswith(
        f"{NATIVE}/queen-supervisor"
    )
    flip_a_byte(app.queens_tree / app.binary.relative_to(app.tree))
    app.run(app.vendored, "--version").fails(70, "binary.mismatch")


@pytest.mark.parametrize("old", [SECOND], indirect=True)
@pytest.mark.parametrize("tree", [None, *needs.in_full("engines")])
def test_the_second_tree_lock_mirror_and_launcher_still_work(app, old, release, work, tree):
    if tree:
        app.write(".env", f"QUEEN_SUPERVISOR_INSTALL_PATH={tree}\n")
        app.tree = app.path / tree
    old("mirror", work / "mirror", *release.signed).ok()
    source = ("--base-url", work / "mirror/v{version}")
    python = needs.python("3.9")
    for command in (
        ["lock", *source],
        ["vendor", "--python", python],
        ["supervisor-install", *source],
    ):
        old(*command).ok()
    theirs = shutil.copy(app.vendored, work / "launcher")
    before = snapshot(app.tree), snapshot(work / "mirror"), app.lock.read_bytes()

    app.queen("lock", "--check").ok()
    assert app.queen("verify", "--json").ok().json["signer"]
    assert app.queen("list", "--json").ok().json["installed"][0]["proved"]
    app.queen("mirror", work / "mirror", "--check").ok()
    app.install(*source, "--locked").ok()
    assert (snapshot(app.tree), snapshot(work / "mirror"), app.lock.read_bytes()) == before
    ours = app.vendored.read_text()
    assert "RECORDED" in ours and ours.startswith(f"#!{python} ")
    app.run(app.vendored, "--version").ok()

    shutil.rmtree(app.tree)
    app.install(*source, "--locked").ok()
    assert app.run(theirs, "--tag").ok().out == "genuine\n"
