"""Root's real commands: what another user cannot get from them, and what keeps working."""

import fcntl
import os
import pty
import shutil
import sys
import sysconfig
import termios
from pathlib import Path

import pytest

from support import needs
from support.app import as_user, chown_tree, snapshot
from support.needs import PROJECT, STRANGER, WORKER
from support.publisher import Key
from support.state import StateFolder

SECRET = "marked-secret"


def owners(folder):
    return {path.lstat().st_uid for path in (folder, *folder.rglob("*"))}


def private(work, name, content):
    """Return a file that only root can reach."""
    (work / "private").mkdir(0o700, exist_ok=True)
    (work / "private" / name).write_bytes(content)
    return work / "private" / name


def test_vendor_is_swapped_in_the_middle_of_an_install(deployed, release, server, work):
    vendor, roots = deployed.path / "vendor", work / "roots"
    (roots / "bin").mkdir(parents=True)
    install = ("supervisor-install", "--base-url", server.url, "--manifest-sha256", release.pin)

    def swap_and_serve(handler, body):
        vendor.rename(deployed.path / "aside")
        vendor.symlink_to(roots)
        os.lchown(vendor, STRANGER, STRANGER)
        handler.answer(200, body)

    server.on(".tar.gz", swap_and_serve, times=1)
    done = deployed.queen(*install)
    assert vendor.is_symlink() and done.code != 0
    assert [*roots.rglob("*")] == [roots / "bin"]


def with_first_line(app, script):
    python = app.write("python", f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    app.queen("vendor", "--python", python, "--force").ok()
    app.service_launcher.write_text(app.service_launcher.read_text() + "# edited\n")


def test_the_launchers_python_gets_no_terminal(deployed, release):
    with_first_line(deployed, f"{{ id -u; echo typed > /dev/tty; }} > {deployed.path}/saw 2>&1")
    (deployed.path / "saw").unlink()
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "start_new_session": True}
    terminal["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY)
    deployed.run("sh", "-c", ": > /dev/tty", **terminal).ok()
    deployed.install(*release.pinned, **terminal).ok()
    os.close(ours), os.close(theirs)
    uid, complaint = (deployed.path / "saw").read_text().splitlines()
    assert uid == str(STRANGER) and "No such device" in complaint


def test_only_so_much_of_its_output_is_read(deployed):
    with_first_line(deployed, "exec yes >&2")
    deployed.queen("vendor").fails(69, "unavailable.python", "printed too much")


@pytest.mark.parametrize("vendors_owner", [STRANGER, 0])
def test_an_env_file_sees_no_variable_of_roots(deployed, release, vendors_owner):
    chown_tree(deployed.path / "vendor", vendors_owner)
    for key in ("LARAVEL_STORAGE_PATH", "QUEEN_SUPERVISOR_TIMEOUT"):
        os.chown(deployed.write(".env", f"{key}=${{A_VARIABLE_OF_ROOTS}}\n"), STRANGER, -1)
        done = deployed.install(*release.pinned, "--verbose", env={"A_VARIABLE_OF_ROOTS": SECRET})
        assert SECRET not in done.fails(78, "settings.dotenv", "does not pass on").err
        assert not deployed.service_launcher.exists()


def test_root_reads_no_private_file_through_another_users_link(deployed, release, work):
    chown_tree(deployed.path / "vendor", 0)
    file = private(work, "env", f"LARAVEL_STORAGE_PATH=/{SECRET}\n".encode())
    (deployed.path / ".env").symlink_to(file)
    deployed.install(*release.pinned).fails(78, "settings.dotenv_unsafe", "private file")
    os.chown(file, STRANGER, -1)
    deployed.install(*release.pinned).ok()

    chown_tree(file.parent, WORKER)  # A third user's file, in a folder of their own.
    os.lchown(deployed.path / ".env", STRANGER, -1)
    deployed.install(*release.pinned).fails(78, "settings.dotenv_unsafe", "private file")
    os.lchown(deployed.path / ".env", WORKER, -1)
    deployed.install(*release.pinned).ok()


@pytest.mark.parametrize("name", ["queen-supervisor.lock", "composer.json"])
def test_the_same_holds_for_each_file_that_root_reads_there(deployed, release, work, name):
    chown_tree(deployed.path / "vendor", 0)
    deployed.write(name, "").unlink()
    (deployed.path / name).symlink_to(private(work, "json", f'{{"{SECRET}": 1'.encode()))
    deployed.install(*release.pinned).fails(78, "settings.dotenv_unsafe", name)


def test_roots_probe_reads_no_private_file_through_a_jobs_link(app, work):
    needs.root()
    line = f"QUEEN_SUPERVISOR_STATE_DIRECTORY=/{SECRET}\n"
    (app.path / "storage/env").symlink_to(private(work, "env", line.encode()))
    (app.path / ".env").symlink_to("storage/env")
    chown_tree(app.path / "storage", STRANGER)
    assert SECRET not in app.queen("supervisor", "status").fails(78, "settings.dotenv_unsafe").err


@pytest.mark.parametrize("setting", ["TRUSTED_ROOT", "KEY", "CA_BUNDLE"])
def test_an_env_file_cannot_name_a_file_that_root_has_read(
    deployed, release, server, work, setting
):
    netrc = private(work, ".netrc", f"default login root password {SECRET}\n".encode())
    deployed.write(".env", f"QUEEN_SUPERVISOR_{setting}={netrc}\n")
    env = {"HOME": netrc.parent, f"QUEEN_SUPERVISOR_{setting}": None}
    done = deployed.install("--base-url", server.url, env=env)
    done.fails(78, "settings.invalid", "Permission denied")


def test_roots_vendor_in_a_users_folder_has_one_owner(deployed, release):
    """As after `sudo composer install`."""
    chown_tree(deployed.path / "vendor", 0)
    deployed.queen("init", *release.pinned).ok()
    assert owners(deployed.path / "bin") | owners(deployed.lock) == {0}
    hint = deployed.queen("verify").fails(69, "unavailable.not_installed")
    hint.follow_hint(deployed, env={"QUEEN_SUPERVISOR_RELEASE_BASE_URL": release.path})
    assert owners(deployed.path / "vendor") == {0}
    deployed.run(deployed.vendored, "--version", user=STRANGER).ok()


def test_root_in_a_container_that_has_no_other_user(app, release):
    needs.namespaces()
    wrap = ["unshare", "--user", "--map-root-user"]
    app.install(*release.pinned, wrap=wrap).ok()
    app.queen("verify", *release.pinned[2:], wrap=wrap).ok()
    app.launch(wrap=wrap).ok()


def test_root_in_a_container_that_has_only_numbers_for_users(deployed, release):
    deployed.install(*release.pinned, env={"HOME": None}).ok()
    deployed.launch(wrap=as_user(WORKER)).ok()


@pytest.mark.parametrize("command", ["supervisor-install", "init", "lock", "--owner"])
def test_a_command_that_cannot_become_its_user_changes_nothing(deployed, release, work, command):
    owner = ("supervisor-install", "--owner", WORKER, "--install-path", work / "tree")
    words, before = owner if command == "--owner" else (command,), snapshot(work)
    wrap = [needs.program("setpriv"), "--bounding-set=-setuid"]
    done = deployed.queen(*words, *release.pinned, wrap=wrap)
    done.fails(73, "filesystem.owner", "CAP_SETUID")
    assert snapshot(work) == before


def test_the_launcher_is_the_owners_even_where_the_engine_is_roots(deployed, release, work):
    deployed.install(*release.pinned, "--install-path", work / "tree").ok()
    assert deployed.service_launcher.exists()
    assert (owners(deployed.path), owners(work / "tree")) == ({STRANGER}, {0})


def test_a_bin_queen_that_only_root_can_read(deployed, release, work):
    deployed.queen("init", *release.pinned).ok()
    program = private(work, "queen", (deployed.path / "bin/queen").read_bytes())
    for words in (["supervisor-install", *release.signed], ["verify"], ["prune", "--yes"]):
        deployed.run(sys.executable, "-IS", program, *words).ok()
    assert owners(deployed.path) == {STRANGER} and deployed.service_launcher.exists()


@pytest.mark.parametrize("with_its_python", [True, False])
def test_the_full_tool_in_a_folder_that_only_root_can_enter(
    deployed, server, work, stack, with_its_python
):
    """As `uv tool install` or pipx leaves it under /root. No command may notice."""
    needs.namespaces()
    top, version = work / "private", Path(sysconfig.get_path("stdlib")).name
    places = {f"lib/{version}": sysconfig.get_path("stdlib"), "site": sysconfig.get_path("purelib")}
    layers = ("manifests", "launcher", "installer")
    places |= {name: os.environ.get("MUTATED_COPY", PROJECT / name) for name in layers}
    top.mkdir(0o700)
    mounts = "".join(f"mount --bind {real} {top / name}; " for name, real in places.items())
    for name in places:
        (top / name).mkdir(parents=True)
    env = {"PYTHONPATH": ":".join(f"{top}/{name}" for name in (*layers, "site"))}
    env |= {"PYTHONHOME": top} if with_its_python else {}
    wrap = ["unshare", "--mount", "sh", "-ec", f'{mounts}exec "$@"', "sh"]

    def python(*words, **more):
        program = os.path.realpath(sys.executable)
        return deployed.run(program, "-S", *words, env=env | more, wrap=wrap)

    def queen(*words, **more):
        return python("-m", "queen_installer", *words, **more)

    files = python("-c", "import os, click; print(os.__file__, click.__file__)").ok().out.split()
    assert [name.startswith(f"{top}/") for name in files] == [with_its_python, True]
    source = ("--base-url", server.url)
    by_sigstores_root = queen("supervisor-install", *source, QUEEN_SUPERVISOR_TRUSTED_ROOT=None)
    by_sigstores_root.fails(65, "signature.unknown_log")
    queen("supervisor-install", *source).ok()
    assert deployed.service_launcher.exists()
    for words in (
        *(["verify"], ["list"], ["vendor"], ["prune", "--yes"]),
        *(["lock", *source], ["init", *source], ["lock", "--check"]),
        *(["export", "build", *source], ["verify", "--install-path", "build"]),
        *(["mirror", "mirror", *source], ["service", "systemd"], ["service", "dockerfile"]),
    ):
        assert str(top) not in queen(*words).ok().err
    StateFolder(deployed.state, stack).hold()
    chown_tree(deployed.state, STRANGER)
    assert queen("supervisor", "status", "--json").ok().json["live"]
    assert owners(deployed.path) == {STRANGER}


def test_the_callers_key_and_trust_root_are_read_before_the_gate(
    deployed, publisher, release, work
):
    root = private(work, "root.json", publisher.trusted_root.read_bytes())
    deployed.install(*release.signed, "--trusted-root", root).ok()
    release.sign_with(key := Key(work / "private/key.pub"))
    deployed.install(*release.signed, "--key", key.path, "--force").ok()


def test_so_are_its_certificates_and_its_netrc(deployed, release, serve, authority, work):
    server = serve(release.path, client_certificates=True)
    files = zip(
        ("--ca-bundle", "--client-cert", "--client-key"),
        (authority.path, *authority.issue("client")),
        strict=True,
    )
    options = [
        word
        for name, path in files
        for word in (name, private(work, name[2:], Path(path).read_bytes()))
    ]
    netrc = private(work, ".netrc", b"default login root password pw\n")
    options += ["--force", "--no-cache", *release.pinned[2:]]

    def logins(*source, **env):
        server.requests.clear()
        deployed.install(*source, *options, env=env).ok()
        return {headers.get("Authorization") for _, headers in server.requests}

    roots = {"Basic cm9vdDpwdw=="}
    assert logins("--base-url", server.url, NETRC=netrc) == roots
    assert logins("--base-url", server.url, HOME=netrc.parent) == roots
    deployed.write(".env", f"QUEEN_SUPERVISOR_RELEASE_BASE_URL={server.url}\n")
    assert logins(HOME=netrc.parent) == {None}


def test_roots_verify_goes_by_roots_own_trust_root(deployed, publisher, release, work):
    deployed.install(*release.signed).ok()
    deployed.write(".env", f"QUEEN_SUPERVISOR_TRUSTED_ROOT={publisher.trusted_root}\n")
    env = {"HOME": work / "private", "QUEEN_SUPERVISOR_TRUSTED_ROOT": None}
    kept = work / "private/.local/share/queen-supervisor-installer/sigstore"
    (work / "private").mkdir(0o700)
    deployed.queen("verify", env=env).fails(65, "signature.unknown_log")
    kept.mkdir(parents=True)
    shutil.copy(publisher.trusted_root, kept / "trusted_root.json")
    (kept / "tuf.json").write_text('{"root_version": 1000, "metadata": {}}')
    deployed.queen("verify", env=env).ok()


@pytest.mark.parametrize("typist", [None, WORKER, STRANGER])
def test_no_hint_has_root_run_a_bin_queen_that_others_can_change(deployed, release, work, typist):
    deployed.queen("init", *release.pinned).ok()
    theirs = deployed.path / "bin/queen"
    own = shutil.copy(theirs, work / "queen")
    for program, is_fit in ((own, True), (theirs, typist == STRANGER)):
        done = deployed.run(sys.executable, program, "verify", env={"SUDO_UID": typist})
        done.fails(69, "unavailable.not_installed")
        assert (f"{program} supervisor-install" in done.err) == is_fit, done.err
        assert ("give root a copy" in done.err) != is_fit
