"""What Queen's own installer and release scripts wrote."""

import json
import os
import tarfile

import pytest

from support import needs
from support.app import SCRIPTS, snapshot
from support.needs import WORKER
from support.publisher import MANIFEST, NATIVE, TRIPLES, sha256
from support.samples import published_config

ARCHIVE = "queen-supervisor-0.8.1-{}.tar.gz".format


@pytest.fixture
def recorded():
    return needs.shared("queen-recordings/php")


def test_queens_release_installs_and_starts_in_an_app_with_its_own_layout(app, recorded):
    right, wrong = sha256((recorded / "release" / MANIFEST).read_bytes()), "0" * 64
    app.pin_client("0.8.1")
    (app.path / "vendor").rename(app.path / "libraries")
    app.write("composer.json", '{"config": {"vendor-dir": "libraries"}}')
    app.env["APP_ENV"] = "production"

    def install(in_config, in_env):
        source = repr(str(recorded / "release"))
        config = published_config(manifest_sha256=repr(in_config), release_base_url=source)
        app.write("config/queen.php", config)
        app.write(".env.production", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={in_env}\n")
        return app.install()

    install(wrong, right).fails(65, "pin.mismatch", "config/queen.php")
    install(right, wrong).fails(65, "pin.mismatch", ".env.production")
    install(right, right).ok()
    started = app.run("libraries/bin/queen-supervisor", "--php", "a b").ok()
    assert started.out == f"{app.path}\n--php\na b\n"
    ours = app.path / "libraries/queen-supervisor-bin/0.8.1" / NATIVE / "receipt.json"
    assert json.loads(ours.read_text()).items() >= queens_receipt(recorded).items()


def queens_receipt(recorded):
    """It was recorded on arm64. The archives of all targets have the same bytes."""
    native = {"target": TRIPLES[NATIVE], "archive_filename": ARCHIVE(NATIVE)}
    return json.loads((recorded / "receipt.json").read_text()) | native


def install_as_queen(app, recorded, tree):
    """Queen's installer renames these two files into place, and touches no other."""
    folder = tree / "0.8.1" / NATIVE
    with tarfile.open(recorded / "release" / ARCHIVE(NATIVE)) as tar:
        app.write(folder / "queen-supervisor", tar.extractfile("queen-supervisor").read()).chmod(
            0o755
        )
    app.write(folder / "receipt.json", json.dumps(queens_receipt(recorded), indent=4))
    return folder


def test_queens_receipt_launches_from_queens_place(app, recorded):
    app.pin_client("0.8.1")
    install_as_queen(app, recorded, app.queens_tree)
    assert app.launch().ok().out == "queen-supervisor 0.8.1\n"
    pin = ("--manifest-sha256", queens_receipt(recorded)["manifest_sha256"])
    app.queen("verify", *pin).fails(65, "manifest.missing", "Queen's own installer")
    app.queen("verify", *pin, "--base-url", recorded / "release").ok()


def test_after_queens_installer_put_another_build_over_ours(app, recorded, publisher):
    app.pin_client("0.8.1")
    app.use_tree(app.queens_tree)
    app.env["QUEEN_SUPERVISOR_RELEASE_BASE_URL"] = (release := publisher.release("0.8.1")).path
    app.install().ok()
    install_as_queen(app, recorded, app.tree)
    elsewhere = {"QUEEN_SUPERVISOR_RELEASE_BASE_URL": None}
    result = app.queen("verify", env=elsewhere).fails(
        65, "receipt.foreign", "Queen's own installer has replaced"
    )
    assert "Queen's own installer" in result.follow_hint(app).err
    assert app.queen("verify", "--json").ok().json["manifest_sha256"] == release.pin
    app.queen("lock").ok()
    install_as_queen(app, recorded, app.tree)
    app.launch().fails(70, "pin.mismatch", "Queen's own installer").follow_hint(app)
    app.launch().ok()


def test_after_queens_installer_handed_our_tree_over(app, release):
    needs.root()
    app.use_tree(app.queens_tree)
    app.install(*release.signed).ok()
    theirs = (
        app.binary,
        app.receipt,
        app.folder(),
        app.folder().parent,
        app.tree / ".install.lock",
    )
    for path in (*theirs, app.tree):
        os.chown(path, WORKER, WORKER)
    app.queen("verify").ok()
    app.install(*release.signed).fails(73, "filesystem.owner", f"--owner {WORKER}")
    app.install(*release.signed, "--owner", WORKER).ok()
    assert {path.stat().st_uid for path in app.tree.rglob("*")} == {WORKER}


def test_queen_release_writes_the_bytes_of_queens_scripts(app, recorded):
    with tarfile.open(recorded / "release" / ARCHIVE(NATIVE)) as tar:
        for member in tar:
            app.write(member.name, tar.extractfile(member).read())
    pack = ("pack", "queen-supervisor", "--version", "0.8.1")
    example = ("--service-example", "queen-supervisor.service.example")
    tool, epoch = SCRIPTS / "queen-release", {"SOURCE_DATE_EPOCH": member.mtime}
    for target in TRIPLES:
        app.run(tool, *pack, *example, "--target", target, env=epoch).ok()
    app.run(tool, "manifest", "dist", "--source-commit", "c" * 40).ok()

    def digests(folder):
        return {name: digest for name, (_, digest) in snapshot(folder).items()}

    assert digests(app.path / "dist") == digests(recorded / "release")
    app.write("LICENSE.md", "")
    app.run(tool, *pack, "--target", NATIVE).fails(65, "archive.format", "licence is empty")
