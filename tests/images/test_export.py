"""`queen export`, its launcher and its SBOM."""

import json
import subprocess
import sys

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from support import needs
from support.app import PIN_FILE, flip_a_byte, snapshot
from support.publisher import (
    COMMIT,
    FOREIGN,
    NATIVE,
    TRIPLES,
    compile_engine,
    identity,
    queen_archive,
    sha256,
)

LAUNCHER, SBOM = "queen-supervisor", "queen-supervisor.cdx.json"
ENGINE = f"0.6.0/{NATIVE}/queen-supervisor"


def properties(text):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    (component,) = json.loads(text)["components"]
    return {entry["name"]: entry["value"] for entry in component["properties"]}


def test_it_starts_wherever_it_is_moved_and_leaves_the_app_alone(app, release, work):
    needs.program("php")
    before = snapshot(app.path)
    result = app.queen("export", work / "a/b", *release.signed, "--json", umask=0).ok().json
    assert result["signer"]["identity"] == identity() and snapshot(app.path) == before
    assert str(app.env["QUEEN_SUPERVISOR_TRUSTED_ROOT"]) in result["trust_root"]
    assert not [name for name, (mode, _) in snapshot(work / "a").items() if mode & 0o022]
    moved = (work / "a/b").rename(work / "it's $here")
    (work / "link").symlink_to(moved / LAUNCHER)
    for launcher in (moved / LAUNCHER, work / "link"):
        assert app.run(launcher, "--tag", cwd="/").ok().out == "genuine\n"


def test_the_engine_inherits_what_it_would_if_it_were_started_itself(app, export):
    words = ["--", "-h", "", "a b", "-d", "x=1", "$HOME", "\udcff", "--version"]
    env = {"PATH": needs.SEARCH_PATH, "a.b": "1", "1-x": "", "BYTES": "\udcfe", "LC_ALL": "none"}

    def inherited(program):
        with subprocess.Popen([program, *words], env=env, stdout=subprocess.PIPE) as process:
            first, *rest = process.stdout.read().splitlines()
        assert first == b"pid %d" % process.pid
        return [line for line in rest if not line.startswith(b"fd ")]  # PHP keeps its script open.

    through_launcher = inherited(export / LAUNCHER)
    assert through_launcher == inherited(export / ENGINE)
    assert b"env a.b=1" in through_launcher and b"arg \xff" in through_launcher


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (f"printf x >> {ENGINE}", "has changed"),
        (f"rm {ENGINE}", "missing"),
        (f"rm {ENGINE}; mkfifo {ENGINE}", "cannot read"),
        (f"mv {ENGINE} ../engine; ln -s $PWD/../engine {ENGINE}", "symlink"),
        (f"chmod a-x {ENGINE}", "cannot execute"),
        *((f"chmod o+w {name}", "writable") for name in (".", "0.6.0", f"0.6.0/{NATIVE}")),
        *((f"chmod g+w {name}", "writable") for name in (LAUNCHER, ENGINE)),
    ],
)
def test_an_engine_that_changed_or_could_change_exits_70(app, export, spoil, words):
    app.run("sh", "-ec", spoil, cwd=export).ok()
    result = app.run(export / LAUNCHER, "--tag")
    assert (result.code, result.out) == (70, "") and words in result.err
    assert result.err.count("\n") == 2


def test_a_rewritten_receipt_does_not_help(app, export, publisher):
    swapped, receipt = publisher.engine(tag="swapped"), (export / ENGINE).with_name("receipt.json")
    genuine = sha256((export / ENGINE).read_bytes())
    (export / ENGINE).write_bytes(swapped)
    receipt.write_text(receipt.read_text().replace(genuine, sha256(swapped)))
    assert app.run(export / LAUNCHER, "--tag").code == 70


@pytest.mark.parametrize("function", ["pcntl_exec", "posix_kill"])
def test_a_php_without_pcntl_or_posix_is_named(app, export, function):
    result = app.run("php", "-d", f"disable_functions={function}", export / LAUNCHER)
    assert result.code == 70 and "pcntl and posix" in result.err


@pytest.mark.parametrize("way", ["working directory", "--artisan", "composer.json", "variable"])
def test_it_exits_70_in_an_app_whose_client_needs_another_engine(app, export, way):
    words, how, pin = ["--tag"], {}, app.path / PIN_FILE
    if way == "--artisan":
        words, how = ["--tag", "--artisan", app.path / "artisan"], {"cwd": "/"}
    elif way != "working directory":
        libs = (app.path / "vendor").rename(app.path / "libs")
        pin = libs / PIN_FILE.removeprefix("vendor/")
        if way == "variable":
            how = {"env": {"COMPOSER_VENDOR_DIR": libs}}
        else:
            app.write("composer.json", '{"config": {"vendor-dir": "libs"}}')
    app.run(export / LAUNCHER, *words, **how).ok()
    pin.write_text(pin.read_text().replace("0.6.0", "0.7.0"))
    result = app.run(export / LAUNCHER, *words, **how)
    assert (result.code, result.out) == (70, "")
    assert f"needs engine 0.7.0, but {export} holds 0.6.0" in result.err


@pytest.mark.parametrize(
    ("constants", "code"),
    [
        ("// const VERSION = '0.5.0';\r\n const string VERSION='0.6.0' ;", 0),
        ("/* const VERSION = '0.6.0'; */", 70),
        ("const VERSION = '0.6.0' . '1';", 70),
        ("const VERSION = '0.6.0'; } class B { const VERSION = '0.7.0';", 70),
    ],
)
def test_it_reads_the_clients_version_or_says_that_it_cannot(app, export, constants, code):
    app.write(PIN_FILE, f"\ufeff<?php\r\nclass A {{ {constants} }}")
    result = app.run(export / LAUNCHER, "--tag")
    assert result.code == code and ("cannot read the engine version" in result.err) == bool(code)


def test_a_client_that_is_required_but_not_found_is_not_taken_to_agree(app, export):
    app.drop_client()
    app.run(export / LAUNCHER, "--tag").ok()
    app.write("composer.json", '{"require": {"queen-mq/php-client": "^2.0"}}')
    result = app.run(export / LAUNCHER, "--tag")
    assert result.code == 70 and "composer install" in result.err


def test_an_app_that_is_somewhere_else_is_named(app, export):
    result = app.run(export / LAUNCHER, "--tag", "--artisan", app.path / "other/artisan")
    assert result.code == 70 and "other/artisan is missing" in result.err


def test_it_says_when_laravel_cannot_read_the_env_file(app, export):
    needs.root()

    def warning():
        return app.run(export / LAUNCHER, "--tag", user=needs.WORKER).ok().err

    (app.path / "storage").chmod(0o777)
    dotenv = app.write(".env", "")
    assert warning() == ""
    dotenv.chmod(0o600)
    assert f"uid {needs.WORKER} cannot read ./.env" in warning()
    app.write("bootstrap/cache/config.php", "")  # Laravel would not read it anyway.
    assert warning() == ""


def test_it_says_when_jobs_cannot_write_storage_and_starts_all_the_same(app, export):
    needs.root()
    app.write("storage/logs/.gitignore", "")
    for name in ("storage", "storage/logs"):
        result = app.run(export / LAUNCHER, "--tag", user=needs.WORKER).ok()
        assert f"uid {needs.WORKER} cannot write ./{name}, " in result.err
        (app.path / name).chmod(0o777)
    assert app.run(export / LAUNCHER, "--tag", user=needs.WORKER).ok().err == ""


@pytest.fixture(params=["f820bf1", "7f9d523"], ids=["0.2.0", "0.3.0"])
def old_export(request, app, release, work):
    """As an earlier release wrote it, by its own code."""
    needs.program("php")
    commit, source = request.param, work / "old"
    archive = [needs.program("git"), "-C", needs.PROJECT, "archive", commit]
    if (found := subprocess.run(archive, capture_output=True)).returncode:
        pytest.skip(f"needs this repository's commit {commit}")
    source.mkdir()
    subprocess.run(["tar", "-x", "-C", source], input=found.stdout, check=True)
    path = ":".join(f"{source}/{name}" for name in ("manifests", "launcher", "installer"))
    words = ("-m", "queen_installer", "export", work / "export", *release.signed)
    app.run(sys.executable, *words, env={"PYTHONPATH": path}).ok()
    assert "LARAVEL_STORAGE_PATH" not in (work / "export" / LAUNCHER).read_text()  # It is old.
    return work / "export"


def test_an_earlier_export_starts_verifies_and_is_replaced_whole(app, old_export, release, work):
    assert app.run(old_export / LAUNCHER, "--tag").ok().out == "genuine\n"
    verify = ("verify", "--install-path", old_export)
    assert "launcher and SBOM" in app.queen(*verify, cwd="/").ok().out
    digest = sha256(release.binary)
    for name, old, new in (
        (LAUNCHER, "!== $expected", "!== $found"),
        (LAUNCHER, digest, "0" * 64),
        (LAUNCHER, digest, "@SHA256@"),
        (SBOM, digest, "0" * 64),
    ):
        whole = (old_export / name).read_text()
        (old_export / name).write_text(whole.replace(old, new))
        app.queen(*verify, cwd="/").fails(65, "binary.export", name)
        (old_export / name).write_text(whole)
    for folder in (old_export, work / "fresh"):
        app.queen("export", folder, *release.signed).ok()
    assert snapshot(old_export) == snapshot(work / "fresh")


@pytest.mark.parametrize("target", TRIPLES)
def test_the_same_inputs_give_the_same_bytes(app, new_app, release, work, target):
    words = ("--target", target, *release.signed)
    app.queen("export", work / "one", *words).ok()
    new_app("other").queen("export", work / "two", *words, umask=0o077, env={"TZ": "UTC-9"}).ok()
    assert snapshot(work / "one") == snapshot(work / "two")
    assert app.queen("export", work / "one", *words, "--json").ok().json["changed"] is False
    assert properties((work / "one" / SBOM).read_text())["queen:target"] == TRIPLES[target]


def test_a_new_export_replaces_the_old_one_whole(app, publisher, release, work):
    app.queen("export", work / "used", "--target", FOREIGN, *release.signed).ok()
    app.queen("export", work / "used", *release.signed).ok()
    app.pin_client("0.7.0")
    newer = publisher.release("0.7.0")
    for name in ("used", "fresh"):
        app.queen("export", work / name, *newer.signed).ok()
    assert snapshot(work / "used") == snapshot(work / "fresh")


def test_what_is_no_engine_of_an_export_is_refused_but_a_killed_runs_leftover_is_not(
    app, export, release
):
    whole = snapshot(export)
    (export / f"0.6.0/.next-{NATIVE}").mkdir()
    app.queen("export", export, *release.signed).ok()
    assert snapshot(export) == whole
    (export / "0.6.0/notes").mkdir()
    app.queen("export", export, *release.signed).fails(73, "filesystem.foreign", "0.6.0/notes")


def test_removing_an_old_engine_counts_as_a_change(app, export, release):
    (export / f"0.5.0/{NATIVE}").mkdir(parents=True)
    assert app.queen("export", export, *release.signed, "--json").ok().json["changed"]
    assert not (export / "0.5.0").exists()


def test_a_damaged_export_is_mended(app, export, release):
    whole = snapshot(export)
    for name in (LAUNCHER, SBOM, ENGINE):
        flip_a_byte(export / name)
        assert "Exported" in app.queen("export", export, *release.signed).ok().out
        assert snapshot(export) == whole


@pytest.mark.parametrize("name", ["notes.txt", LAUNCHER, f"0.5.0/{NATIVE}/queen-supervisor"])
def test_a_folder_that_is_no_export_is_left_alone(app, release, name):
    app.write(f"folder/{name}", "theirs")
    before = snapshot(app.path)
    app.queen("export", "folder", *release.signed).fails(73, "filesystem.foreign", "empty folder")
    assert snapshot(app.path) == before


def test_a_lock_that_is_missing_or_behind_exports_nothing(app, release, work):
    words = ("export", work / "export", "--locked", *release.signed)
    app.queen(*words).fails(78, "settings.lock_missing")
    app.queen("lock", *release.signed).ok()
    app.pin_client("0.7.0")
    app.queen(*words).fails(78, "settings.version_conflict")
    assert not (work / "export").exists()


def test_the_sbom_is_cyclonedx_with_the_digests_the_commit_and_the_signer(export, release):
    text = (export / SBOM).read_text()
    found, (component,) = properties(text), json.loads(text)["components"]
    assert component["version"] == "0.6.0"
    assert component["hashes"] == [{"alg": "SHA-256", "content": sha256(release.binary)}]
    assert found["queen:archive_sha256"] == sha256(release.archive().read_bytes())
    assert (found["queen:manifest_sha256"], found["queen:source_commit"]) == (release.pin, COMMIT)
    assert found["queen:signature:identity"] == identity() and "queen:signature:log_index" in found
    assert found["queen:trust_root"] == "not Sigstore's own"
    assert component["licenses"][0]["license"]["id"] == "Apache-2.0"
    assert component["supplier"] == {"name": "Queen MQ"}
    repository = {"type": "vcs", "url": "https://github.com/queen-mq/queen"}
    assert repository in component["externalReferences"]
    assert PackageURL.from_string(component["purl"]).qualifiers["vcs_url"] == (
        f"git+{repository['url']}"
    )
    spoilt = text.replace('"SHA-256"', '"SHA-2"')
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(spoilt) is not None


def test_an_export_trusts_the_lock_as_an_install_does(app, release, work):
    """With no trust root but Sigstore's, the sample's signature cannot be verified."""
    app.queen("lock", *release.signed).ok()
    env = {"QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    result = app.queen("export", work / "export", *release.signed, env=env).ok()
    assert "names no signer" in result.out
    assert "queen:trust_root" not in properties((work / "export" / SBOM).read_text())


def test_the_sbom_does_not_call_queen_the_supplier_of_a_private_build(app, release, work):
    text = release.manifest.read_text().replace("github.com", "files.example")
    release.manifest.write_text(text)
    release.bundle.unlink()
    pin = ("--manifest-sha256", sha256(text.encode()))
    app.queen("export", work / "export", "--base-url", release.path, *pin).ok()
    (component,) = json.loads((work / "export" / SBOM).read_text())["components"]
    assert component["supplier"] == {"name": "files.example"}


def test_the_sbom_names_no_signer_that_was_not_checked(app, release, work):
    app.queen("init", *release.signed).ok()
    app.run(needs.python("3.10"), "bin/queen", "export", work / "export", *release.signed).ok()
    text = (work / "export" / SBOM).read_text()
    assert properties(text)["queen:signature"] == "not checked" and identity() not in text
    assert identity() in app.queen("verify", "--install-path", work / "export").ok().out


def test_verify_proves_an_export_with_no_app(app, release, work):
    app.queen("export", work / "export", "--target", FOREIGN, *release.signed).ok()
    words = ("verify", "--install-path", work / "export")
    proof = app.queen(*words, "--json", cwd="/").ok().json
    assert proof["signer"]["identity"] == identity() and proof["log_entry"]["log_id"]
    assert "launcher and SBOM" in app.queen(*words, cwd="/").ok().out
    assert app.queen(*words, "--sbom", cwd="/").ok().out == (work / "export" / SBOM).read_text()


@pytest.mark.parametrize(
    "spoil",
    [
        f"sed -i 's/!== $expected/!== $found/' {LAUNCHER}",
        f"echo 'exit(0);' > {LAUNCHER}",
        f"rm {LAUNCHER}",
        f"sed -i s/c0ffee/decade/ {SBOM}",
        f"sed -i s/release-supervisor.yml/other.yml/ {SBOM}",
        f"sed -i s/Apache-2.0/MIT/ {SBOM}",
        f"echo '[]' > {SBOM}",
        f"rm {SBOM}",
    ],
)
def test_verify_holds_the_launcher_and_the_sbom_too(app, export, spoil):
    app.run("sh", "-ec", spoil, cwd=export).ok()
    app.queen("verify", "--install-path", export).fails(65, "binary.export", spoil.split()[-1])


def test_an_amd64_export_runs_under_qemu(app, release, work):
    needs.namespaces()
    needs.program("php")
    qemu, compiler = needs.program("qemu-x86_64-static"), needs.program("x86_64-linux-gnu-gcc")
    engine = compile_engine(compiler, work).replace(
        b"@VERSION".ljust(20, b"@"), b"0.6.0".ljust(20, b"\0")
    )
    release.archive("linux-amd64").write_bytes(queen_archive(engine))
    release.publish()
    app.queen("export", work / "export", "--target", "linux/amd64", *release.signed).ok()
    version = "queen-supervisor 0.6.0\n"
    assert app.run(qemu, work / "export/0.6.0/linux-amd64" / LAUNCHER, "--version").out == version
    if NATIVE == "linux-amd64":
        return
    # As Docker does it, but with a table of formats that only this user namespace has.
    formats = "/proc/sys/fs/binfmt_misc"
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t binfmt_misc none {formats}"
    if app.run(*alone, mount).code:
        pytest.skip("needs Linux 6.7, whose user namespaces have their own binfmt_misc")
    launch = [work / "export" / LAUNCHER, "--version"]
    unknown = app.run(*alone, f'{mount}; exec "$0" "$@"', *launch)
    assert unknown.code == 70 and "--target" in unknown.err
    register = rf"printf %s ':amd64:M:18:\x3e\x00::{qemu}:' > {formats}/register"
    assert app.run(*alone, f'{mount}; {register}; exec "$0" "$@"', *launch).ok().out == version


def test_a_second_export_comes_from_the_cache(app, release, server, work):
    app.queen("lock", *release.signed).ok()
    words = ("--base-url", server.url, "--cache-dir", work / "cache")
    for name in ("first", "second"):
        app.queen("export", work / name, *words).ok()
    assert len(server.requests) == 1 and snapshot(work / "first") == snapshot(work / "second")
    env = {"QUEEN_SUPERVISOR_CACHE_DIR": work / "cache"}
    app.queen("export", work / "third", *words[:2], "--no-cache", env=env).ok()
    assert len(server.requests) == 2
