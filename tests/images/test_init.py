"""`queen init`, and the bin/queen that it writes."""

import os
import sys
import zipfile
from importlib import metadata

import pytest

from queen_installer.bin_queen import place
from queen_installer.bin_queen.archive import LIBRARIES
from queen_manifests.errors import QueenError
from support import needs
from support.app import chown_tree, finish, snapshot
from support.publisher import Key
from support.source import commit_all


@pytest.fixture
def program(app, release):
    app.queen("init", *release.signed).ok()
    return app.path / "bin/queen"


def bare(app, *arguments, **options):
    return app.run(needs.python("3.10"), "bin/queen", *arguments, **options)


def test_it_writes_both_files_and_a_repeat_changes_nothing(app, release):
    before = snapshot(app.path)
    first = app.queen("init", *release.signed, umask=0).ok()
    assert "git add queen-supervisor.lock bin/queen" in first.out
    added = {name: mode for name, (mode, _) in snapshot(app.path).items() if name not in before}
    files = dict.fromkeys(("bin/.gitattributes", "queen-supervisor.lock"), 0o644)
    assert added == {"bin": 0o755, "bin/queen": 0o755, **files}
    app.queen("lock", "--check").ok()
    written = snapshot(app.path)
    assert app.queen("init", *release.signed, "--json").ok().json["changed"] is False
    assert snapshot(app.path) == written


def test_it_is_small_pure_source_with_every_licence(program):
    assert program.stat().st_size <= 1_500_000
    with zipfile.ZipFile(program) as archive:
        names = archive.namelist()
        assert not [name for name in names if name.endswith((".pyc", ".so"))]
        for package in ("queen-supervisor-installer", *LIBRARIES):
            folder = f"{package.replace('-', '_')}-{metadata.version(package)}.dist-info/licenses/"
            assert any(len(archive.read(n)) > 500 for n in names if n.startswith(folder)), package
        for top, package in (("installer", "queen_installer"), ("launcher", "queen_launcher")):
            for source in (needs.PROJECT / top / package).rglob("*.py"):
                name = source.relative_to(needs.PROJECT / top).as_posix()
                assert archive.read(name) == source.read_bytes()
        assert not [n for n in names if str(needs.PROJECT).encode() in archive.read(n)]


def test_the_same_packages_give_the_same_bytes(program, new_app, release):
    other = new_app("other")
    other.queen("init", *release.pinned, umask=0o077, env={"TZ": "Asia/Tokyo", "LC_ALL": "C"}).ok()
    assert (other.path / "bin/queen").read_bytes() == program.read_bytes()
    os.remove(other.path / "bin/queen")
    other.run(needs.python("3.10"), program, "init", *release.pinned).ok()
    assert (other.path / "bin/queen").read_bytes() == program.read_bytes()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:5000],
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data + b"more",
    ],
)
def test_a_damaged_one_is_written_again(app, program, release, spoil):
    whole = program.read_bytes()
    program.write_bytes(spoil(whole))
    program.chmod(0o644)
    assert "Wrote bin/queen" in app.queen("init", *release.signed).ok().out
    assert program.read_bytes() == whole and program.stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    "make",
    [
        "mkdir bin; echo '#!/usr/bin/env python3' > bin/queen",
        "mkdir bin; touch bin/queen",
        "mkdir -p bin/queen",
        "mkdir bin; mkfifo bin/queen",
        "mkdir bin; ln -s ../artisan bin/queen",
        "mkdir bin; ln -s nowhere bin/queen",
        "mkdir bin; ln -s ../artisan bin/.gitattributes",
        "mkdir bin; truncate -s 2M bin/.gitattributes",
        "touch bin",
        "ln -s storage bin",
    ],
)
def test_it_replaces_nothing_that_is_not_ours(app, release, make):
    app.run("sh", "-ec", make).ok()
    before = snapshot(app.path)
    app.queen("init", *release.signed).fails(73, "filesystem.foreign", "bin")
    assert snapshot(app.path) == before


def test_root_writes_bin_queen_as_the_owner_of_the_app(app, release):
    needs.root()
    chown_tree(app.path, needs.WORKER)
    app.queen("init", *release.signed).ok()
    assert {(app.path / name).stat().st_uid for name in ("bin", "bin/queen")} == {needs.WORKER}


def test_every_module_but_the_verifiers_loads_from_it_on_python_3_10(app, program):
    """The Python has no other packages, so this also shows that none is missing from the zip."""
    script = """
import importlib, sys, zipfile
sys.path.insert(0, sys.argv[1])
for name in zipfile.ZipFile(sys.argv[1]).namelist():
    if name.startswith("queen_") and name.endswith(".py") and "__main__" not in name:
        try:
            importlib.import_module(name[:-3].replace("/", ".").removesuffix(".__init__"))
        except ModuleNotFoundError as error:
            print(error.name)
"""
    missing = app.run(needs.python("3.10"), "-IS", "-c", script, program).ok().out.split()
    assert missing and set(missing) <= {"cryptography", "sigstore", "sigstore_models", "tuf"}


def test_a_release_that_is_not_trusted_writes_nothing(app, release):
    release.sign("https://example.test/someone-else")
    before = snapshot(app.path)
    app.queen("init", *release.signed).fails(65, "signature.signer")
    assert snapshot(app.path) == before


def test_another_version_of_a_packed_library_is_refused(app, release, work):
    newer = work / "site/click-99.dist-info"
    newer.mkdir(parents=True)
    (newer / "METADATA").write_text("Name: click\nVersion: 99\n")
    path = ":".join(filter(None, (str(newer.parent), app.env.get("PYTHONPATH"))))
    result = app.queen("init", *release.signed, env={"PYTHONPATH": path})
    result.fails(69, "unavailable.package", "click 99", LIBRARIES["click"])
    assert not app.lock.exists()


def test_every_command_loads_on_a_bare_python_3_10(app, program):
    assert bare(app, "--version").ok().out == app.queen("--version").out
    assert "bin/queen" in bare(app, "--help").ok().out
    for words in (("supervisor", "--help"), ("service", "--help"), ("service", "dockerfile")):
        bare(app, *words).ok()
    assert "`bin/queen supervisor status`" in bare(app, "status").fails(2, "usage.invalid").err


def test_what_needs_the_verifier_never_passes_without_it(app, program, release, work):
    """Not even on a Python that has the verifier's packages, as this one does."""
    key = Key(work / "key.pub")

    def refused(*words):
        before = snapshot(app.path)
        result = app.run(sys.executable, program, *words)
        assert result.code != 0 and "queen-supervisor-installer" in result.err, result.err
        assert "only the full tool" in result.err
        assert not list(work.rglob("receipt.json")) and not list(work.glob("mirror/*/*"))
        assert snapshot(app.path).get(app.lock.name) == before.get(app.lock.name)

    refused("lock", "--check")
    refused("trust-update")
    refused("supervisor-install", *release.signed, "--certificate-identity", "https://a.test/b")
    app.lock.unlink()
    for words in (["lock"], ["init"], ["supervisor-install"], ["export", work / "export"]):
        refused(*words, *release.signed)
    refused("init", "--base-url", "https://127.0.0.1:1/")  # At once, with no download.
    refused("mirror", work / "mirror", *release.signed)
    release.sign_with(key)
    refused("supervisor-install", *release.signed, "--key", key.path)


def test_it_imports_nothing_from_the_host_or_the_app(app, program, work):
    for folder in (work / "site", app.path, program.parent):
        folder.mkdir(exist_ok=True)
        for name in ("click", "json"):
            (folder / f"{name}.py").write_text("raise SystemExit('imported')")
    bare(app, "--version", env={"PYTHONPATH": work / "site"}).ok()


def test_an_old_python3_hands_over_to_a_newer_one_or_says_what_to_install(app, program, work):
    (work / "path").mkdir()
    (work / "path/python3").symlink_to(os.path.realpath(needs.python("3.9")))
    old = app.run(program, "--version", env={"PATH": work / "path"})
    assert old.code == 69 and "needs Python 3.10 or newer" in old.err
    (work / "path/python3.10").symlink_to(os.path.realpath(needs.python("3.10")))
    assert "installer" in app.run(program, "--version", env={"PATH": work / "path"}).ok().out


def test_a_python_with_part_of_its_library_is_named(app, program, work):
    ask = "import os; print(os.path.dirname(os.__file__))"
    library = app.run(needs.python("3.10"), "-c", ask).ok().out.strip()
    (work / "minimal/lib/python3.10").mkdir(parents=True)
    for name in set(os.listdir(library)) - {"json", "site-packages"}:
        (work / "minimal/lib/python3.10" / name).symlink_to(f"{library}/{name}")
    result = bare(app, "--version", env={"PYTHONHOME": work / "minimal"})
    assert result.code == 69 and "python3-minimal" in result.err


def test_a_file_that_appears_while_the_release_is_checked_is_not_replaced(app):
    place.require_free(path := str(app.path))
    mine = app.write(place.PATH, "mine")
    with pytest.raises(QueenError, match="was left alone"):
        place.write(path, b"ours")
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("rule", ["* text eol=lf", "* text eol=crlf", "bin/* filter=mangle"])
def test_git_hands_it_to_a_clone_unchanged(app, program, work, rule):
    git = needs.program("git")
    app.write("../home/.gitconfig", '[filter "mangle"]\nclean = tr a b\n')
    app.write(".gitattributes", f"{rule}\n.gitattributes !filter\n")
    commit_all(app, app.path)
    app.run(git, "clone", ".", work / "clone").ok()
    assert (work / "clone/bin/queen").read_bytes() == program.read_bytes()
    app.queen("lock", "--check", cwd=work / "clone").ok()


def test_the_users_own_lines_for_git_are_kept_and_ours_comes_last(app, program, release):
    ours = (file := app.path / "bin/.gitattributes").read_bytes()
    for saved in (b"\xef\xbb\xbf" + ours, b"a text\r\n" + ours.replace(b"\n", b"\r\n\r\n")):
        file.write_bytes(saved)
        file.chmod(0o664)
        assert place.write(str(app.path), program.read_bytes()) == (False, False)
        assert file.read_bytes() == saved and file.stat().st_mode & 0o777 == 0o664
    for end in (b"", b"\n"):
        file.write_bytes(b"a text\r\n" + ours + b"* text" + end)
        assert app.queen("init", *release.signed, "--json").ok().json["changed"]
        assert file.read_bytes() == b"a text\r\n* text\n" + ours


@pytest.mark.parametrize("pull", [lambda path: path.write_bytes(b"another"), os.remove])
def test_it_finishes_when_it_is_replaced_while_it_runs(app, program, release, work, pull):
    """It waits for its key on a pipe, with modules and the launcher's source still to read."""
    key = Key(work / "key.pub")
    release.sign_with(key)
    app.lock.unlink()
    app.queen("lock", *release.signed, "--key", key.path).ok()
    os.mkfifo(work / "pipe")
    running = app.start(program, "supervisor-install", *release.signed, "--key", work / "pipe")
    with open(work / "pipe", "wb") as pipe:
        pull(program)
        pipe.write(key.path.read_bytes())
    finish(running).ok()
    app.run(app.vendored, "--version").ok()


def test_a_damaged_one_says_so_before_it_does_anything(app, program):
    data = bytearray(program.read_bytes())
    data[data.index(b"click/core.py") + 1000] ^= 1
    program.write_bytes(data)
    result = app.run(program, "--version")
    assert result.code == 69 and "is damaged" in result.err and "`queen init`" in result.err
