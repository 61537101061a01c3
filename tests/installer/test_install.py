"""The install itself: its result, its sources, and when it has nothing to do."""

import json
import os
import pty
import re
import shutil

import pytest

from support.app import SCRIPTS, finish, flip_a_byte, snapshot
from support.publisher import BUNDLE, FOREIGN, MANIFEST, NATIVE, TRIPLES, Key, identity, sha256
from support.state import in_terminal


def test_a_keyless_release_over_https_installs_starts_and_is_refused_once_changed(app, server):
    result = app.install("--base-url", server.url).ok()
    assert (result.out.splitlines()[-1], result.err) == (str(app.binary), "")
    process = app.start(SCRIPTS / "queen-supervisor")
    assert finish(process).ok().out.startswith(f"pid {process.pid}\n")
    flip_a_byte(app.binary)
    app.launch().fails(70, "binary.mismatch")


def test_the_json_result_and_the_receipt(app, release):
    expected = {
        "changed": True,
        "version": "0.6.0",
        "target": TRIPLES[NATIVE],
        "binary": str(app.binary),
        "binary_sha256": sha256(release.binary),
        "manifest_sha256": release.pin,
        "trusted_by": "sigstore",
    }
    assert app.install(*release.signed, "--json").ok().json.items() >= expected.items()
    receipt = json.loads(app.receipt.read_text())
    assert (receipt["signer"]["identity"], receipt["version_checked"]) == (identity(), True)
    assert receipt["bundle_sha256"] == sha256((release.path / BUNDLE).read_bytes())


@pytest.mark.parametrize("umask", [0o000, 0o077, 0o277])
def test_the_tree_is_the_same_whatever_the_path_or_umask(app, new_app, release, umask):
    other = new_app("elsewhere")
    other.tree.parent.chmod(0o2755)
    app.install(*release.signed).ok()
    other.install(*release.signed, umask=umask).ok()
    assert snapshot(other.tree.parent) == snapshot(app.tree.parent)
    files = dict.fromkeys((MANIFEST, BUNDLE, "receipt.json", release.archive().name), 420)
    assert {name: mode for name, (mode, _) in snapshot(app.tree).items()} == {
        ".install.lock": 0o600,
        "0.6.0": 0o755,
        f"0.6.0/{NATIVE}": 0o755,
        f"0.6.0/{NATIVE}/queen-supervisor": 0o755,
        **{f"0.6.0/{NATIVE}/{name}": mode for name, mode in files.items()},
    }


def test_a_second_run_makes_no_request_and_force_does(app, server):
    install = ("--base-url", server.url, "--json")
    app.install(*install).ok()
    inode = app.binary.stat().st_ino
    server.requests.clear()
    assert app.install(*install).ok().json["changed"] is False
    assert server.requests == []
    assert app.install(*install, "--force").ok().json["changed"] is True
    assert app.binary.stat().st_ino != inode
    assert os.listdir(app.tree / "0.6.0") == [NATIVE]


@pytest.mark.parametrize("name", ["queen-supervisor", "receipt.json", MANIFEST, BUNDLE, "archive"])
@pytest.mark.parametrize("spoil", [os.unlink, lambda path: path.write_bytes(bytes(100))])
def test_a_plain_rerun_repairs_damage(app, release, name, spoil):
    app.install(*release.signed).ok()
    whole = snapshot(app.tree)
    spoil(app.folder() / (release.archive().name if name == "archive" else name))
    assert app.install(*release.signed, "--json").ok().json["changed"]
    assert snapshot(app.tree) == whole


def test_a_dry_run_checks_the_release_and_writes_nothing(app, release, work):
    before = snapshot(work)
    result = app.install(*release.signed, "--dry-run", "--json").ok().json
    assert (result["changed"], result["manifest_sha256"]) == (True, release.pin)
    assert result["binary_sha256"] is None  # Only a lock's digest makes it unpack.
    assert snapshot(work) == before
    flip_a_byte(release.archive())
    app.install(*release.signed, "--dry-run").fails(65, "archive.mismatch")


@pytest.mark.parametrize("target", [FOREIGN, FOREIGN.replace("-", "/"), TRIPLES["darwin-arm64"]])
def test_a_foreign_target_is_not_run_and_the_receipt_says_so(app, release, target):
    platform = app.install(*release.pinned, "--target", target, "--json").ok().json["platform"]
    receipt = json.loads((app.folder(target=platform) / "receipt.json").read_text())
    assert (receipt["version_checked"], receipt["target"]) == (False, TRIPLES[platform])


def test_installing_one_version_leaves_the_others(installed, publisher):
    installed.pin_client("0.8.1")
    publisher.release("0.8.1")
    installed.install("--base-url", publisher.path / "v{version}").ok()
    assert installed.launch().ok().out == "queen-supervisor 0.8.1\n"
    installed.launch(env={"QUEEN_SUPERVISOR_VERSION": "0.6.0"}).ok()


def test_queens_variables_work_from_the_environment_and_from_dotenv(app, release, work):
    app.write(
        ".env",
        f"QUEEN_SUPERVISOR_MANIFEST=../releases/v0.6.0/{MANIFEST}\n"
        f"QUEEN_SUPERVISOR_MANIFEST_SHA256={release.pin}\nQUEEN_SUPERVISOR_INSTALL_PATH=bin\n",
    )
    result = app.install("--app-dir", app.path, "--json", cwd="/").ok().json
    assert result["trusted_by"] == "pin" and result["binary"].startswith(f"{app.path}/bin/")
    app.run(app.vendored, "--version").ok()
    (app.path / ".env").unlink()
    app.install(env={"QUEEN_SUPERVISOR_RELEASE_BASE_URL": release.path}).ok()


def test_local_files_may_be_anywhere(app, release, work):
    files = {
        "--manifest": release.manifest,
        "--bundle": release.bundle,
        "--archive": release.archive(),
    }
    moved = [word for o, path in files.items() for word in (o, shutil.move(path, work / o[2:]))]
    app.install(*moved).ok()


def test_an_archive_that_is_not_beside_the_manifest_comes_from_its_url(app, release, server, work):
    document = release.document()
    for artifact in document["artifacts"]:
        artifact["url"] = f"{server.url}/{artifact['filename']}"
    release.publish(json.dumps(document).encode())
    (work / "stick").mkdir()
    manifest = shutil.copy(release.manifest, work / "stick")
    pin = ("--manifest-sha256", release.pin)
    app.install("--base-url", work / "stick", *pin).fails(69, "unavailable.asset")
    assert server.requests == []
    app.install("--manifest", manifest, *pin).ok()
    assert server.paths == [f"/{release.archive().name}"]


def test_what_is_missing_is_named(app, release, work):
    app.install("--base-url", work).fails(69, "unavailable.release", "release 0.6.0 is not there")
    release.archive().unlink()
    app.install(*release.pinned).fails(69, "unavailable.asset", release.archive())
    release.publish()
    app.install(*release.pinned).fails(69, "unavailable.target", NATIVE, FOREIGN)
    assert os.listdir(app.tree) == [".install.lock"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "code"),
    [
        (["--no-such-option"], 2, "usage.invalid"),
        (["--supervisor-version", "latest"], 78, "settings.invalid"),
        (["--target", "windows-amd64"], 78, "settings.invalid"),
        (["--timeout", "nan"], 78, "settings.invalid"),
        (["--base-url", "http://localhost/"], 78, "settings.invalid"),
        (["--app-dir", "/no/such"], 78, "settings.app_dir"),
        (["--locked"], 78, "settings.lock_missing"),
        (["--manifest", "/dev/zero"], 69, "unavailable.access"),
    ],
)
def test_a_failure_is_one_json_object_too(app, arguments, exit_code, code):
    error = app.install("--json", *arguments).fails(exit_code, code).json["error"]
    assert sorted(error) == ["code", "hint", "message"] and error["code"] == code


def test_a_terminal_gets_a_progress_bar(app, server):
    terminal, child = pty.openpty()
    app.install("--base-url", server.url, stderr=child).ok()
    assert b"100%" in os.read(terminal, 1 << 16)
    os.close(child)
    os.close(terminal)


def test_a_terminal_gets_a_path_on_one_line_even_if_it_reads_like_a_sentence(app, work):
    path = work / f"{'a long name ' * 8}that ends in a full stop."
    assert in_terminal(app, "vendor", "--output", path).splitlines()[-1] == str(path)


def test_every_command_has_help_with_an_example(app):
    for tool in ("queen", "queen-release"):
        listing = app.run(SCRIPTS / tool, "--help").ok().out.lower().partition("commands:\n")[2]
        names = re.findall(r"^  (\S+)", listing, re.MULTILINE)
        assert len(names) >= 4
        for name in names:
            assert (
                f"{tool} {name}"
                in app.run(SCRIPTS / tool, name, "--help").out.partition("Example")[2]
            )


@pytest.mark.parametrize(
    ("words", "offer"),
    [
        ("queen mi", "mirror"),
        ("queen lock --che", "--check"),
        ("queen verify --target darwin-ar", "darwin-arm64"),
    ],
)
def test_shell_completion(app, words, offer):
    env = {"_QUEEN_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": words.count(" ")}
    assert app.queen(env=env).ok().out.split() == [f"plain,{offer}"]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_stdout_is_an_error_like_any_other(app, options):
    with open("/dev/full", "w") as full:
        app.queen("list", *options, stdout=full).fails(73, "filesystem.full")


def test_an_option_is_used_or_refused(app, release, server, work):
    app.install(*release.pinned, "--bundle", work / "absent").fails(65, "signature.missing")
    app.install(*release.pinned, "--bundle", release.manifest).fails(65, "signature.malformed")
    app.install(*release.pinned, "--bundle", release.bundle).ok()
    assert app.queen("verify", "--json").ok().json["signer"]
    app.queen("lock", *release.pinned, "--bundle", release.bundle).ok()
    app.queen("lock", "--check").ok()
    with_root = ("--key", Key(work / "key.pub").path, "--trusted-root", "x")
    app.install(*release.signed, *with_root).fails(78, "settings.invalid", "not used with --key")
    uncached = app.install("--base-url", server.url, "--force", "--cache-dir", "/dev/null/x")
    assert "was not cached" in uncached.ok().err
    app.queen("vendor", "--output", "x", "--app-dir", ".").fails(2, "usage.invalid")
    result = app.queen("mirror", "https://u:s3cret@mirror.example/q", *release.signed)
    assert "s3cret" not in result.fails(2, "usage.invalid").err


def test_an_install_with_nothing_to_do_still_clears_what_a_killed_one_left(installed, release):
    (left := installed.folder().with_name(".scratch-1")).mkdir()
    assert not installed.install(*release.pinned, "--dry-run", "--json").ok().json["changed"]
    assert left.exists()
    engine = installed.binary.stat()
    assert not installed.install(*release.pinned, "--json").ok().json["changed"]
    assert not left.exists() and os.path.samestat(engine, installed.binary.stat())


def test_a_dry_run_counts_the_launcher_as_the_real_run_does(installed, release):
    def changed(*options):
        return installed.install(*release.pinned, "--json", *options).ok().json["changed"]

    assert not changed("--dry-run")
    installed.vendored.write_text(installed.vendored.read_text() + "# edited")
    assert [changed("--dry-run", "--no-launcher"), changed("--dry-run"), changed()] == [
        False,
        True,
        True,
    ]
    installed.vendored.write_text("mine")
    assert [changed("--dry-run"), changed()] == [False, False]
