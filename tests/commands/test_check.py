"""`queen lock --check`: the app's files cannot steer it, and it verifies bin/queen."""

import base64
import json
import os
import shutil
import tempfile
import zlib
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from queen_app.settings import Settings
from queen_installer import __version__
from queen_installer.bin_queen import layout
from queen_installer.locking import check as committed
from queen_manifests.errors import QueenError
from support import needs, programs, repository
from support.app import App, edit_json
from support.programs import FORGERIES, MARK, RUNS_OTHER_CODE
from support.publisher import Key, Publisher, identity, sha256

ROOT = "QUEEN_SUPERVISOR_TRUSTED_ROOT"
CONFIG = "<?php return ['supervisor_binary' => ['manifest_sha256' => '%s']];"


@pytest.fixture
def program(app, release):
    app.queen("init", *release.signed).ok()
    return app.path / "bin/queen"


def check(app, path=None):
    """What the command runs, without the cost of a process."""
    environ = {name: str(value) for name, value in app.env.items()}
    found = Settings({"app_dir": str(path or app.path)}, environ)
    return committed.check_committed(found, lambda _: None)


def hiding(program, text):
    """Return a bin/queen that unpacks to the genuine files, with `text` in its compression."""
    head, members = programs.taken_apart(program)
    streams = dict(layout._streams(program, len(head)))
    streams[programs.ENTRY] = programs.empty_block_spelling(text) + streams[programs.ENTRY]
    return layout._around(head, dict(members), streams)


def test_a_green_check_names_both_files_and_a_private_trust_root(app, program, publisher):
    text = app.queen("lock", "--check").ok().out
    assert f"bin/queen is exactly what version {__version__} writes" in text
    assert f"according to the trust root {publisher.trusted_root}" in text
    report = app.queen("lock", "--check", "--json").ok().json
    assert (report["program"], report["trust_root"]) == (str(program), str(publisher.trusted_root))
    program.unlink()
    assert "bin/queen" not in app.queen("lock", "--check").ok().out
    program.parent.rename(app.path / "elsewhere")
    app.write("bin", "a file")
    assert check(app)[1] is None


def test_a_pin_in_the_app_must_hold_but_is_no_signature(app, release, publisher):
    unsigned = publisher.release(tag="unsigned", folder="other")
    unsigned.bundle.unlink()
    for name, text in (
        ("config/queen.php", CONFIG),
        (".env", "QUEEN_SUPERVISOR_MANIFEST_SHA256=%s"),
    ):
        file = app.write(name, text % unsigned.pin)
        app.queen("lock", *unsigned.signed).ok()
        app.queen("lock", "--check").fails(1, "pin.lock_unproved")
        app.queen("lock", "--check", "--manifest-sha256", unsigned.pin).ok()

        app.lock.unlink()
        app.write(name, text % release.pin)
        app.queen("lock", *release.signed).ok()  # It takes the signature, which CI will need.
        assert app.queen("lock", "--check", "--json").ok().json["signer"]
        app.write(name, text % unsigned.pin)
        app.queen("lock", "--check").fails(1, "pin.mismatch", name)
        by_variable = {"QUEEN_SUPERVISOR_MANIFEST_SHA256": release.pin}
        both = app.queen("lock", "--check", "--manifest-sha256", release.pin, env=by_variable)
        both.fails(1, "pin.mismatch", name)
        file.unlink()
        app.lock.unlink()


def test_a_trust_root_or_signer_in_the_env_file_is_ignored_and_named(app, release, publisher, work):
    app.write(".env", f"{ROOT}={publisher.trusted_root}")
    app.queen("lock", *release.signed, env={ROOT: None}).ok()
    ignored = f"ignores {ROOT} in {app.path}/.env"
    result = app.queen("lock", "--check", env={ROOT: None})
    assert result.fails(1, "signature.unknown_log", ignored, "--trusted-root").out == ""
    assert app.queen("lock", "--check").ok().err == ""

    app.lock.unlink()
    release.sign_with(key := Key(work / "key.pub"))
    app.write(".env", f"QUEEN_SUPERVISOR_KEY={key.path}")
    app.queen("lock", *release.signed).ok()
    app.queen("lock", "--check").fails(1, "signature.signer", "ignores QUEEN_SUPERVISOR_KEY")
    assert app.queen("lock", "--check", "--key", key.path, "--json").ok().json["trust_root"] is None


def test_a_pin_that_only_a_cached_configuration_would_read_fails_the_check(app, program):
    app.write(".env", "APP_ENV=production\n")
    app.write(".env.production", f"QUEEN_SUPERVISOR_MANIFEST_SHA256={'0' * 64}\n")
    app.queen("lock", "--check").fails(1, "settings.ambiguous", ".env.production")


def test_every_forged_bin_queen_fails_by_name_and_is_not_run(app, program):
    genuine = program.read_bytes()
    for name, forge in FORGERIES.items():
        program.write_bytes(forge(genuine))
        with pytest.raises(QueenError, match=str(program)) as caught:
            check(app)
        assert caught.value.code == "bin_queen.mismatch", name
    for name, words in (
        ("a module of the standard library", "an extra file, 'json.py'"),
        ("a changed library", "click/core.py"),
        ("LF made CRLF", "line endings"),
    ):
        program.write_bytes(FORGERIES[name](genuine))
        result = app.queen("lock", "--check").fails(1, "bin_queen.mismatch", words, "`queen init`")
        assert MARK not in result.out + result.err


def test_those_forgeries_would_have_run_other_code(app, program):
    genuine = program.read_bytes()
    for name, forge in RUNS_OTHER_CODE.items():
        program.write_bytes(forged := forge(genuine))
        if name == "code past the stated size":  # Our own importer stops there, but not Python's.
            assert programs.taken_apart(forged) == programs.taken_apart(genuine)
            assert programs.as_python_reads(forged) != programs.as_python_reads(genuine)
        else:
            result = app.run(program, "--version")
            assert MARK in result.out + result.err, name


def test_another_compression_of_the_same_files_passes(app, program):
    genuine = program.read_bytes()
    program.write_bytes(other := programs.zipped(*programs.taken_apart(genuine)))
    assert other != genuine and check(app)[1] == str(program)


@pytest.mark.parametrize(
    "stream",
    [
        zlib.compress(b"code", wbits=-15) + b"more",
        zlib.compress(b"code" + bytes(50_000_000), 1, wbits=-15),
        b"\0\4\0\xfb\xffcode",  # It has no last block.
    ],
    ids=["trailing", "bomb", "unfinished"],
)
def test_a_stream_must_end_where_our_content_ends(stream):
    members = {"a.py": b"code"}
    assert "a.py" in layout.difference(layout._around(b"", members, {"a.py": stream}), b"", members)


def test_a_file_of_another_version_names_both_and_init_never_downgrades(app, program, release):
    genuine, ours = program.read_bytes(), f" {__version__},".encode()
    program.write_bytes(newer := genuine.replace(ours, b" 0.100.0,", 1))
    words = ("0.100.0", __version__, "queen init")
    app.queen("lock", "--check").fails(1, "bin_queen.version", *words)
    app.lock.unlink()
    app.queen("init", *release.signed).fails(78, "bin_queen.version", *words)
    assert program.read_bytes() == newer and not app.lock.exists()

    program.write_bytes(genuine.replace(ours, b" 0.1.9,", 1))
    app.queen("lock", "--check").fails(1, "bin_queen.version", "0.1.9", __version__)
    app.queen("init", *release.signed).ok()
    assert program.read_bytes() == genuine


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("mv bin/queen real; ln -s ../real bin/queen", "filesystem.not_real"),
        ("rm -r bin; ln -s ../only-on-the-host bin", "filesystem.not_real"),
        ("mv queen-supervisor.lock real; ln -s real queen-supervisor.lock", "filesystem.not_real"),
        ("rm bin/queen; mkdir bin/queen; touch bin/queen/__main__.py", "bin_queen.mismatch"),
        ("rm bin/queen; mkfifo bin/queen", "bin_queen.mismatch"),
        ("sed -i '2s/ [0-9.]*,/ 1..2,/' bin/queen", "bin_queen.mismatch"),
        ("truncate -s 4G bin/queen", "bin_queen.too_large"),
    ],
)
def test_only_a_real_file_of_a_sane_size_is_compared(app, program, change, code):
    app.run("sh", "-ec", change).ok()
    app.queen("lock", "--check").fails(1, code)


def test_a_bin_queen_that_cannot_be_read_fails_the_check(app, program):
    needs.commands_for_other_users()
    program.parent.chmod(0o700)
    app.queen("lock", "--check", user=needs.WORKER).fails(1, "filesystem.denied", program)


def test_a_missing_app_is_named(app):
    app.queen("lock", "--check", "--app-dir", "absent").fails(1, "settings.app_dir")


def test_bin_queen_does_not_vouch_for_itself_even_with_a_pin(app, program, release):
    result = app.run(program, "lock", "--check", "--manifest-sha256", release.pin)
    result.fails(1, "unavailable.verifier", "cannot verify itself")


def test_no_change_to_the_apps_files_makes_a_forgery_pass(app, program, publisher, work, full):
    """A pull request may write anything, and has a Sigstore and a key of its own to sign with."""
    theirs = Publisher(work / "theirs", publisher.engine(tag="forged"))
    forged, key = theirs.release(), Key(work / "key.pub")
    genuine_lock, genuine = json.loads(app.lock.read_text()), program.read_bytes()
    genuine_files = programs.as_python_reads(genuine)

    def lock_of(*options):
        other = App(work / f"app-{len(locks)}", app.env | {ROOT: theirs.trusted_root})
        other.queen("lock", *options).ok()
        locks.append(json.loads(other.lock.read_text()))

    locks = [genuine_lock]
    lock_of(*forged.signed)
    lock_of(*forged.pinned)
    forged.sign_with(key)
    lock_of(*forged.signed, "--key", key.path)
    forged.forge = publisher.forge  # Anyone can sign in the real Sigstore, under their own name.
    forged.sign("mallory@example.test")
    mallory = ("--certificate-identity", "mallory@example.test")
    lock_of(*forged.signed, *mallory, "--trusted-root", publisher.trusted_root)

    lines = [
        f"{ROOT}={theirs.trusted_root}",
        f"QUEEN_SUPERVISOR_TUF_ROOT={theirs.trusted_root}",
        f"QUEEN_SUPERVISOR_KEY={key.path}",
        "QUEEN_SUPERVISOR_CERTIFICATE_IDENTITY=mallory@example.test",
        f"QUEEN_SUPERVISOR_MANIFEST_SHA256={forged.pin}",
        f"QUEEN_SUPERVISOR_RELEASE_BASE_URL={forged.path}",
        f"QUEEN_SUPERVISOR_APP_DIR={work}/app-1",
        "APP_ENV=production",
    ]
    env_file = st.lists(st.sampled_from(lines), max_size=2).map("\n".join)
    others = st.fixed_dictionaries(
        {".env": env_file, ".env.production": st.just("") | env_file}
        | {"config/queen.php": st.sampled_from(["<?php return [];", CONFIG % forged.pin])}
    )
    grafts = st.dictionaries(
        st.sampled_from(sorted(genuine_lock)), st.sampled_from(locks), max_size=3
    )
    forgeries = [forge(genuine) for forge in FORGERIES.values()]
    edits = st.tuples(st.integers(-30_000, len(genuine)), st.binary(max_size=4), st.integers(0, 4))
    changed_programs = st.sampled_from(range(len(forgeries))) | edits
    passed = set()

    def holds(lock, files, content):
        app.lock.write_text(json.dumps(lock))
        program.write_bytes(content)
        for name, text in files.items():
            app.write(name, text)
        try:
            check(app)
        except QueenError:
            return passed.add(False)
        passed.add(True)
        assert lock == genuine_lock
        assert content.split(b"\n")[:2] == genuine.split(b"\n")[:2]
        assert content == genuine or programs.as_python_reads(content) == genuine_files
        return None

    @settings(max_examples=2000 if full else 150)
    @given(st.sampled_from(locks), grafts, others)
    def any_lock(lock, grafted, files):
        holds(lock | {name: donor.get(name) for name, donor in grafted.items()}, files, genuine)

    @settings(max_examples=2000 if full else 60)
    @given(changed_programs, others)
    def any_program(change, files):
        if isinstance(change, int):
            content = forgeries[change]
        else:
            at, new, cut = change
            content = genuine[:at] + new + genuine[at:][cut:]
        holds(genuine_lock, dict.fromkeys(files, "") if len(content) % 2 else files, content)

    any_lock()
    any_program()
    assert passed == {True, False}


def test_what_passes_is_what_each_way_of_git_delivers(app, program, work, full, monkeypatch):
    """A pull request may also write attributes, make submodules, and leave text for git to fill."""
    lock, genuine = app.lock.read_text(), program.read_bytes()
    locks = {
        "genuine": lock,
        "CRLF": lock.replace("\n", "\r\n"),
        "a placeholder": json.dumps(json.loads(lock) | {"note": "$Format:%s$ $Id$"}),
    }
    contents = {"genuine": genuine, "absent": None}
    contents |= {text: hiding(genuine, text.encode()) for text in ("$Format:%s$", "$Id$")}
    patterns = ("*", "*.lock", "queen", "bin", "bin/", "site", ".gitattributes", "[attr]binary")
    attributes = (
        *("export-subst", "export-ignore", "-export-ignore", "ident", "filter=other", "binary"),
        *("text", "text=auto", "eol=crlf", "crlf", "working-tree-encoding=UTF-16LE"),
    )
    folders = st.sampled_from(["top", ".", "bin"])
    rules = st.lists(st.tuples(folders, *map(st.sampled_from, (patterns, attributes))), max_size=3)
    passed = set()

    def mostly(usual, *others):
        return st.sampled_from([usual] * 2 * len(others) + list(others))

    @settings(max_examples=600 if full else 8)
    @given(
        mostly(*locks),
        mostly(*contents),
        rules,
        st.sampled_from([".", "site"]),
        mostly(None, "bin", "."),
        st.sampled_from([(), ("--recurse-submodules",)]),
    )
    @example("a placeholder", "genuine", [(".", "*", "export-subst")], ".", None, ())
    @example("genuine", "$Format:%s$", [(".", "*", "export-subst")], ".", None, ())
    @example("genuine", "genuine", [], ".", "bin", ())
    @example("genuine", "absent", [], "site", ".", ("--recurse-submodules",))
    @example("CRLF", "genuine", [("top", "*", "export-subst")], "site", None, ())
    def any_repository(lock, content, rules, name, submodule, options):
        with tempfile.TemporaryDirectory(dir=work) as made, monkeypatch.context() as patch:
            scratch = Path(made)
            site = shutil.copytree(app.path, (top := scratch / "top") / name)
            (site / app.lock.name).write_text(locks[lock], newline="")
            (site / "bin/queen").unlink()
            if contents[content]:
                (site / "bin/queen").write_bytes(contents[content])
            for folder, *rule in rules:
                with open((top if folder == "top" else site / folder) / ".gitattributes", "a") as f:
                    print(*rule, file=f)
            if submodule and site / submodule != top:
                repository.make_submodule(top, Path(name, submodule), scratch / "module")
            repository.commit(top)
            patch.chdir(in_ci := repository.clone(top, scratch / "ci", *options))
            try:
                check(app, in_ci / name)
            except QueenError:
                passed.add(False)
                return
            passed.add(True)
            checked = repository.files_in(in_ci / name)
            for way, delivered in repository.deliveries(top, name, scratch):
                is_same = delivered == checked  # Too long for pytest to show.
                assert is_same, way

    any_repository()
    assert passed == {True, False}


def test_an_attribute_that_changes_or_drops_a_file_is_named_until_it_is_exempted(app, program):
    repository.commit(app.path)
    for name, pattern, attribute in (
        (".gitattributes", "*.lock", "export-ignore"),
        (".gitattributes", "bin/", "export-ignore"),
        (".gitattributes", "*.lock", "filter=lfs"),
        (".gitattributes", "*.lock", "working-tree-encoding=UTF-8"),
        ("bin/.gitattributes", "queen", "text"),
        ("bin/.gitattributes", "queen", "eol=crlf"),
    ):
        key, line = attribute.partition("=")[0], f"{pattern} {attribute}\n"
        app.write(name, line)
        for _ in ("in the work tree alone", "in the index alone"):
            with pytest.raises(QueenError, match=f"has the git attribute {key},"):
                check(app)
            repository.git(app.path, "add", name)
            app.write(name, f"{line}{pattern} !{key}\n")
        check(app)
    app.write(".gitattributes", "* text=auto eol=lf ident export-subst\nbin/ filter=lfs\n")
    app.write("bin/.gitattributes", "")
    check(app)
    app.write(".gitattributes", "*.lock text eol=crlf\n")
    check(app)


def test_an_archive_of_the_apps_folder_alone_is_covered(app, program, work):
    """There the top's macros are gone, and the app's own count."""
    site = shutil.copytree(app.path, work / "top/site")
    app.write("../top/.gitattributes", "[attr]keep !export-ignore\n")
    app.write("../top/site/.gitattributes", "*.lock export-ignore\n*.lock keep\n")
    repository.commit(site.parent)
    assert dict(repository.deliveries(site.parent, "site", work))["archive of HEAD:site"][0] is None
    with pytest.raises(QueenError, match="export-ignore"):
        check(app, site)
    app.write("../top/site/.gitattributes", "[attr]drop export-subst\n")
    with pytest.raises(QueenError, match=r"cannot tell.*not allowed"):
        check(app, site)
    (site / ".gitattributes").unlink()
    app.write("../top/.gitattributes", "/bin export-ignore\n")  # The top's own, not the app's.
    repository.commit(site.parent)
    check(app, site)


def test_an_app_that_is_a_submodule_passes_only_as_its_own_repository(app, program, work):
    site = shutil.copytree(app.path, work / "top/site")
    repository.make_submodule(site.parent, "site", work / "module")
    app.queen("lock", "--check", cwd=site).ok()
    app.queen("lock", "--check", "--app-dir", site, cwd=work).ok()
    refused = app.queen("lock", "--check", "--app-dir", site, cwd=site.parent)
    refused.fails(1, "filesystem.not_real", f"{site} is a submodule")


def test_a_submodule_is_noticed_in_a_copy_that_has_no_repository(app, program):
    app.write("bin/.git", "gitdir: ../.git/modules/bin\n")
    for _ in ("from a recursive clone", "from an archive"):
        with pytest.raises(QueenError, match="looks like a git submodule"):
            check(app)
        shutil.rmtree(program.parent)
        program.parent.mkdir()
    repository.commit(app.path)  # Now git can tell that it is only an empty folder.
    check(app)


@pytest.mark.parametrize(
    ("mode", "name", "words"),
    [("100755", "bin/Queen", "in case"), ("120000", "bin/queen", "a symlink in git")],
)
def test_git_must_hold_the_very_file_that_is_here(app, program, mode, name, words):
    repository.commit(app.path)
    blob = repository.git(app.path, "rev-parse", "HEAD:artisan").decode().strip()
    repository.git(app.path, "update-index", "--add", "--cacheinfo", f"{mode},{blob},{name}")
    with pytest.raises(QueenError, match=words):
        check(app)
    repository.git(app.path, "reset")
    program.unlink()  # as in a sparse checkout
    with pytest.raises(QueenError, match="missing here"):
        check(app)


def test_a_hook_is_shown_the_index_of_the_coming_commit(app, program, work):
    repository.commit(app.path)
    coming = {"GIT_INDEX_FILE": shutil.copy(app.path / ".git/index", work)}
    app.run("git", "rm", "bin/queen", env=coming).ok()
    app.queen("lock", "--check", env=coming).ok()
    elsewhere = app.queen("lock", "--check", "--app-dir", app.path, env=coming, cwd=work)
    elsewhere.fails(1, "filesystem.not_real", "missing here")


def test_the_repository_cannot_make_the_check_run_a_program(app, program, work):
    ran, script = work / "ran", app.write("git", f"#!/bin/sh\ntouch {work}/ran\nexit 1\n")
    script.chmod(0o755)
    repository.commit(app.path)
    for key in ("core.fsmonitor", "core.pager", "remote.origin.uploadpack"):
        repository.git(app.path, "config", key, script)
    for path in (f".::{needs.SEARCH_PATH}", "."):
        app.queen("lock", "--check", env={"PATH": path}).ok()

    # A partial clone would fetch an object that it lacks.
    repository.git(app.path, "config", "remote.origin.url", work)
    repository.git(app.path, "config", "remote.origin.promisor", "true")
    blob = repository.git(app.path, "rev-parse", "HEAD:bin/.gitattributes").decode().strip()
    (app.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    app.queen("lock", "--check").fails(1, "unavailable.verifier", "cannot tell")
    assert not ran.exists()


def test_a_repository_needs_git_and_a_plain_folder_does_not(app, program, work):
    app.queen("lock", "--check", env={"PATH": work}).ok()
    repository.commit(app.path)
    app.queen("lock", "--check", env={"PATH": work}).fails(1, "unavailable.verifier", "Install git")
    app.write("../git", "#!/bin/sh\nexit 1\n").chmod(0o755)  # Its silence is no answer.
    app.queen("lock", "--check", env={"PATH": work}).fails(1, "unavailable.verifier", "cannot tell")


def test_a_lock_that_was_saved_in_another_form_passes_or_is_told_the_cause(app, program, release):
    text = app.lock.read_text()
    for same in (text.encode("utf-8-sig"), json.dumps(json.loads(text)).encode()):
        app.lock.write_bytes(same)
        check(app)
    for data, cause in (
        (text.encode("utf-16"), "UTF-16"),
        (json.dumps(json.loads(text) | {"note": ""}).encode(), "extra keys"),
        (json.dumps(json.loads(text) | {"note": "$Id$"}).encode(), "git can replace"),
    ):
        app.lock.write_bytes(data)
        with pytest.raises(QueenError, match=cause):
            check(app)
    app.queen("lock", *release.signed).ok()
    assert app.lock.read_text() == text


def test_a_bin_queen_that_hides_a_placeholder_in_its_compression_fails(app, program):
    genuine = program.read_bytes()
    program.write_bytes(hiding(genuine, b"$harmless$"))
    check(app)
    for text in (b"$Format:%s$", b"$Id$", b"$Id: 1 $"):
        program.write_bytes(hiding(genuine, text))
        with pytest.raises(QueenError, match="git can replace"):
            check(app)


def test_we_never_write_a_placeholder_by_chance():
    members = {
        "a.py": bytes.fromhex(
            "478fcb30f606df59cb30f606df59cb30f606df59cb30f606df59cb30f606df59cb30f606df59cb30f606df59cb30f606df59cb30f659df59cb30"
        )
    }
    assert b"$Id$" in zlib.compress(members["a.py"], 9, wbits=-15)
    assert layout.difference(layout.pack(b"", members), b"", members) is None


def test_a_file_that_spells_one_itself_is_packed_all_the_same():
    content = b"$Id$" + bytes(range(256))
    assert content in layout.pack(b"", {"a.py": content})


def test_an_install_unpacks_to_prove_the_digest_that_nobody_signed(app, release, publisher):
    app.queen("lock", *release.signed).ok()
    app.install(*release.signed).ok()
    app.rewrite_binary_and_receipt(forged := publisher.engine(tag="forged"))
    app.lock.write_text(app.lock.read_text().replace(sha256(release.binary), sha256(forged)))
    for options in ([], ["--dry-run"]):
        app.install(*release.signed, "--locked", *options).fails(65, "pin.lock_mismatch")
    app.queen("verify").fails(65, "pin.lock_mismatch")


@pytest.fixture
def locked(app, release):
    app.queen("lock", *release.signed).ok()
    app.install(*release.signed).ok()
    return app


def row(app, **how):
    return app.queen("list", "--json", **how).ok().json["installed"][0]


def test_a_signature_from_an_unknown_log_passes_no_audit(locked):
    unknown = {"env": {ROOT: None}}
    locked.queen("verify", **unknown).fails(65, "signature.unknown_log", "`queen trust-update`")
    assert (row(locked, **unknown)["proved"], row(locked, **unknown)["intact"]) == (False, None)
    text = locked.queen("list", **unknown).ok().out
    assert "not proved" in text.splitlines()[1] and "`queen trust-update`" in text


def test_a_lock_with_another_manifests_bundle_passes_no_audit(locked, program, publisher, release):
    other = publisher.release(tag="other", folder="other")
    edit_json(locked.lock, bundle_base64=base64.b64encode(other.bundle.read_bytes()).decode())
    for _ in ("with the true bundle in the tree", "with the lock's"):
        locked.queen("verify").fails(65, "signature.invalid")
        assert row(locked)["problem"]["code"] == "signature.invalid"
        locked.run(program, "verify").fails(65, "signature.malformed", "another file")
        locked.install(*release.signed).ok()
    assert "0.6.0 failed: the manifest's signature" in locked.queen("list").ok().out


def test_a_lock_that_names_queen_and_lost_its_signature_passes_no_audit(locked, program, release):
    edit_json(locked.lock, bundle_base64=None)
    assert row(locked)["signer"]["identity"] == identity()  # The tree still has it.
    os.remove(locked.folder() / release.bundle.name)
    locked.queen("verify").fails(65, "signature.missing", "`queen lock`")
    locked.run(program, "verify").ok()
    edit_json(locked.lock, manifest_base64=None)  # As 0.1.0 wrote it.
    assert row(locked)["proved"] and "no signature" in row(locked)["signer_not_proved"]
    shutil.copy(release.bundle, locked.folder())
    locked.queen("verify", env={ROOT: None}).fails(65, "signature.unknown_log")


def test_bin_queen_says_once_that_the_signer_is_not_proved(locked, program):
    for command in ("verify", "list"):
        assert locked.run(program, command).ok().out.count("not proved") == 1


def test_each_verdict_names_a_trust_root_that_is_not_sigstores(app, release, publisher):
    root = str(publisher.trusted_root)
    for options in (["--dry-run"], [], []):
        assert app.install(*release.signed, *options, "--json").ok().json["trust_root"] == root
    for words in (["lock", *release.signed], ["init", *release.signed], ["verify"], ["list"]):
        assert root in app.queen(*words).ok().out
        report = app.queen(*words, "--json").ok().json
        assert report.get("installed", [report])[0]["trust_root"] == root
    assert app.install(*release.signed, "--json").ok().json["trust_root"] is None  # by the lock


def test_the_signature_in_a_lock_is_the_very_download_that_was_verified(app, release, server):
    app.queen("lock", "--base-url", server.url).ok()
    assert server.paths.count(f"/{release.bundle.name}") == 1


def test_an_unchanged_install_keeps_a_signature_that_the_lock_lacks_or_differs_in(app, release):
    def changed(*options):
        return app.install(*release.signed, *options, "--json").ok().json["changed"]

    assert changed()
    app.queen("lock", *release.pinned).ok()
    assert not changed()
    app.lock.unlink()
    release.sign()
    app.queen("lock", *release.signed).ok()
    assert [changed(), changed()] == [True, False]
    release.sign("a@b.test")
    theirs = ("--bundle", release.bundle, "--certificate-identity", "a@b.test")
    assert [changed(*theirs), changed(*theirs)] == [True, False]


def test_a_root_refreshed_from_sigstore_is_not_named(locked, publisher):
    kept = "../home/.local/share/queen-supervisor-installer/sigstore"
    locked.write(f"{kept}/trusted_root.json", publisher.trusted_root.read_bytes())
    locked.write(f"{kept}/tuf.json", '{"root_version": 1000, "metadata": {}}')
    for words in (["lock", "--check"], ["verify"], ["list"]):
        assert "trust root" not in locked.queen(*words, env={ROOT: None}).ok().out
