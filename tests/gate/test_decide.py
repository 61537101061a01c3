"""The gate's own functions, each in a process of its own, with real users and files."""

import ctypes
import os
import sys

import pytest

from queen_installer.gate import as_root, drop, hints
from queen_installer.gate.child import Child
from queen_installer.gate.decide import Gate
from queen_installer.system.reporter import SILENT
from queen_installer.system.users import User, nobody
from queen_manifests.errors import QueenError
from support import needs
from support.needs import STRANGER, WORKER
from support.strace import calls_in, tracing

_CLONE_NEWUSER = 0x10000000


def forked(work, uid=0, **environ):
    """Return what `work` does, or its error's code, in a process that `uid` started."""

    def begin(_):
        os.environ.pop("SUDO_UID", None)
        os.environ.update({name: str(value) for name, value in environ.items()})
        os.setuid(uid)
        drop.started_as.cache_clear()
        drop._is_only_user.cache_clear()
        return {"value": work()}

    try:
        return Child(begin).result(dict, SILENT)["value"]
    except QueenError as error:
        assert error.code != "internal.error", error
        return error.code
    except OSError as error:
        return type(error).__name__


@pytest.fixture(autouse=True)
def roots():
    needs.commands_for_other_users()


@pytest.fixture
def site(work):
    (work / "site/vendor/composer").mkdir(parents=True)
    (work / "site/vendor/queen-mq/php-client").mkdir(parents=True)
    for name in ("artisan", "queen-supervisor.lock"):
        (work / "site" / name).touch()
    (work / "site/storage").mkdir()
    return work / "site"


def give(uid, *paths):
    for path in paths:
        os.lchown(path, uid, uid)


def becomes(site, step, uid=0, environ=None, **options):
    def work():
        step(Gate({"app_dir": str(site)} | {key: str(value) for key, value in options.items()}))
        assert len(set(os.getresuid())) == 1
        return os.getuid()

    return forked(work, uid, **(environ or {}))


def test_the_releases_owner_owns_vendor_or_else_the_folder(site):
    assert becomes(site, Gate.for_release) == 0
    give(STRANGER, site)
    assert becomes(site, Gate.for_release) == 0
    give(WORKER, site / "vendor")
    assert becomes(site, Gate.for_release) == WORKER
    assert becomes(site, Gate.for_release, STRANGER) == STRANGER
    (site / "vendor").rename(site / "shared")
    assert becomes(site, Gate.for_release) == STRANGER
    (site / "vendor").symlink_to("shared")
    assert becomes(site, Gate.for_release) == 0
    give(STRANGER, site / "vendor")
    assert becomes(site, Gate.for_release) == STRANGER


def test_a_file_of_a_third_users_that_is_named_vendor_does_not_choose(site):
    (site / "vendor").rename(site / "aside")
    (site / "vendor").touch()
    give(WORKER, site / "vendor")
    assert becomes(site, Gate.for_release) == WORKER  # Only root could have put it there.
    give(STRANGER, site)
    assert becomes(site, Gate.for_release) == "settings.app_dir"
    assert becomes(site, lambda gate: gate.release_owner, STRANGER) == STRANGER


def test_a_strangers_link_does_not_choose_the_app(site, work):
    give(WORKER, site, site / "vendor")
    (link := work / "current").symlink_to(site)
    give(WORKER, link)
    assert becomes(link, Gate.for_release) == WORKER
    give(STRANGER, link)
    assert becomes(link, Gate.for_release) == "settings.app_dir"
    assert becomes(link, Gate.for_release, environ={"SUDO_UID": STRANGER}) == WORKER
    assert becomes(link, lambda gate: gate.release_owner, WORKER) == WORKER


@pytest.mark.parametrize("step", [Gate.for_release, Gate.settings, lambda gate: gate.release_owner])
def test_an_app_that_is_relinked_as_the_command_begins(site, work, step):
    (link := work / "current").symlink_to(site)

    def relink(gate):
        link.unlink()
        link.symlink_to(work)
        step(gate)

    assert becomes(link, relink) == "settings.app_dir"


@pytest.mark.parametrize("leaves_a_file", [True, False])
def test_an_app_that_goes_just_after_it_was_seen(site, work, leaves_a_file):
    def step(gate):
        def see_and_move(see=gate.caller.app.require):
            see()
            site.rename(work / "gone")
            if leaves_a_file:
                site.touch()

        gate.caller.app.require = see_and_move
        gate.for_release()

    assert becomes(site, step) == "settings.app_dir"


def test_anyone_but_root_passes_the_gate_whatever_the_app_does(site, work):
    (link := work / "current").symlink_to(site)
    give(WORKER, work)
    assert becomes(link, lambda gate: link.unlink() or gate.for_release(), WORKER) == WORKER


def test_no_folder_is_made_for_an_owner_that_root_cannot_become(site, work):
    def step(gate):
        gate.for_owner(User(2**40, WORKER, "a"), lambda _: f"{work}/tree")

    assert becomes(site, step) == "filesystem.owner" and not (work / "tree").exists()


def test_a_folder_that_is_made_for_an_owner_is_synced(app, release, work):
    needs.commands_for_other_users()
    needs.program("strace")
    (work / "opt").mkdir()
    tree = ("--install-path", work / "opt/tree", "--owner", WORKER)
    app.install(*release.pinned, *tree, wrap=tracing(work / "log", calls="mkdirat,fsync")).ok()
    made, synced = calls_in(work / "log", work / "opt")[:2]
    assert made.paths == [f"{work}/opt/tree"]
    assert (synced.name, synced.paths) == ("fsync", [f"{work}/opt"])


def test_what_only_root_can_read_is_loaded_before_it_becomes_another():
    def work():
        loads = []
        Gate({}, lambda _: loads.append(os.getuid())).become(User.of(WORKER))
        return loads

    assert forked(work) == [0]


def test_an_app_that_is_not_there(work):
    with pytest.raises(QueenError) as caught:
        Child(lambda _: Gate({"app_dir": f"{work}/no"}).for_release()).result(dict, SILENT)
    assert caught.value.code == "settings.app_dir" and "moved" not in caught.value.message


def test_a_destination_in_anothers_release_is_written_as_them(site, work):
    def to(path, app=site):
        return becomes(app, lambda gate: gate.for_release(str(path)))

    give(WORKER, site, site / "vendor")
    assert (to(work / "out"), to(site / "out"), to(site / "vendor")) == (0, WORKER, WORKER)
    assert to(site / "storage") == 0  # It is root's already.
    (work / "home").mkdir()
    give(WORKER, work / "home")
    assert to(work / "home/out", work / "home") == 0  # That is no release.


def test_a_named_tree_is_pruned_as_its_owner_unless_another_could_move_it(site, work):
    give(STRANGER, site, site / "vendor")
    (tree := work / "opt/tree").mkdir(parents=True)
    give(WORKER, tree)
    assert becomes(site, Gate.for_existing_tree) == STRANGER
    assert becomes(site, Gate.for_existing_tree, install_path=tree) == WORKER
    assert becomes(site, Gate.for_existing_tree, install_path=work / "absent") == 0
    give(STRANGER, tree.parent)
    assert becomes(site, Gate.for_existing_tree, install_path=tree) == 0


def test_owner_gets_a_top_folder_only_where_nobody_else_chose_the_path(site, work):
    def made(tree, uid=0, **options):
        def step(gate):
            gate.for_owner(User.of(WORKER), tree and (lambda _: str(tree)))

        assert becomes(site, step, uid, **options) == ("settings.invalid" if uid else WORKER)
        return (
            tree and tree.exists() and (tree.stat().st_uid, tree.stat().st_gid, tree.stat().st_mode)
        )

    assert not made(None) and not made(work / "a", STRANGER) and not made(work / "absent/a")
    assert made(work / "a") == (WORKER, WORKER, 0o40755)
    assert made(site)[0] == 0  # It is not empty.
    give(STRANGER, site, site / "storage")
    assert made(site / "storage", install_path=site / "storage")[0] == STRANGER
    assert not made(work / "b") and made(work / "b", install_path=work / "b")
    assert not made(site / "c", install_path=site / "c")
    (work / "theirs").mkdir()
    give(STRANGER, work / "theirs")
    assert made(work / "theirs", install_path=work / "theirs")[0] == STRANGER


def test_whom_root_runs_the_app_as(site, work):
    def user(asked=None, defined=None, files=(), uid=0):
        files = [*map(str, files)]
        return forked(lambda: Gate({"app_dir": str(site)}).workers_user(asked, defined, files), uid)

    roots, theirs = site / "artisan", site / "queen-supervisor.lock"
    (link := work / "link").symlink_to(work / "hop")
    (work / "hop").symlink_to(roots)
    give(STRANGER, theirs)
    assert (user("a", "b", [theirs]), user(None, "b", [roots, link])) == ("a", "b")
    give(STRANGER, work / "hop")
    assert {user(), user(None, "b", [roots, theirs]), user(None, "b", [link])} == {None}
    assert (user(None, "b", [theirs], WORKER), user(uid=WORKER)) == ("b", str(WORKER))
    give(STRANGER, site)
    assert user() == str(STRANGER)


def test_root_leaves_its_variables_its_folders_and_its_groups_behind(site):
    def work():
        loads = []
        os.setgroups([5])
        gate = Gate({"app_dir": str(site)}, lambda _: loads.append(os.getuid()))
        child = gate.run_as(
            User.of(STRANGER), lambda _: {"is": [os.getuid(), *loads]}, dict, SILENT
        )
        was = gate.is_privileged
        gate.become(User.of(WORKER))
        kept = [os.environ.get(name) for name in environ]
        return [child["is"], loads, was, gate.is_privileged, os.getresgid(), os.getgroups(), kept]

    environ = {"HOME": "/root", "TMPDIR": "/a", "A": "a", "APP_ENV": "b", "QUEEN_SUPERVISOR_A": "c"}
    kept = ["/", None, None, "b", "c"]
    assert forked(work, **environ) == [
        [STRANGER, 0],
        [0],
        True,
        False,
        [WORKER] * 3,
        [WORKER],
        kept,
    ]
    assert forked(lambda: Gate({}) and os.environ["A"], WORKER, A="a") == "a"


def test_with_nobody_to_become_the_work_is_done_in_place(site):
    def work(user, answer):
        def look(link):
            return {"pid": os.getpid(), **link.ask({})}

        gate = Gate({"app_dir": str(site)})
        found = gate.run_as(User.of(user), look, dict, SILENT, answer)
        gate.become(User.of(user))
        return [found["pid"] == os.getpid(), found["a"], gate.is_privileged, os.getuid()]

    def answer(_):
        return {"a": 1}

    assert forked(lambda: work(0, answer)) == [True, 1, True, 0]
    assert forked(lambda: work(STRANGER, answer), WORKER) == [True, 1, False, WORKER]
    assert forked(lambda: work(STRANGER, answer)) == [False, 1, False, STRANGER]
    for user in (0, STRANGER):
        with pytest.raises(AssertionError, match="it asked a question"):
            forked(lambda user=user: work(user, None))


def test_the_only_user_of_a_container_is_not_root():
    def work():
        assert ctypes.CDLL(None).unshare(_CLONE_NEWUSER) == 0
        with open("/proc/self/uid_map", "w") as file:
            file.write("0 0 1")
        return [os.geteuid(), drop.is_root(), Gate({}).workers_user(None, None, ())]

    needs.namespaces()
    assert forked(work) == [0, False, "root"] and forked(drop.is_root)


def test_a_program_runs_as_nobody_only_for_root():
    assert forked(as_root.unprivileged)["user"] == nobody().uid
    assert forked(as_root.unprivileged, WORKER) == {}


def test_only_the_caller_goes_on_after_a_failed_attempt_to_be_another():
    def work():
        ours = os.getpid()
        with pytest.raises(QueenError, match="cannot act as"):
            drop.require_able_to_become(User.of(0))
        return os.getpid() == ours

    assert forked(work, WORKER) is True


def test_root_follows_no_link_that_another_could_have_made(site, work):
    def opened(path, uid=0, **how):
        return forked(lambda: os.fstat(as_root.open_folder(str(path), **how)).st_ino, uid)

    (link := work / "link").symlink_to(site)
    assert opened(link) == opened(link, WORKER) == site.stat().st_ino
    assert opened(link / "vendor", follow=False) == (site / "vendor").stat().st_ino
    assert {opened(link, uid, follow=False) for uid in (0, WORKER)} == {"NotADirectoryError"}
    give(STRANGER, link)
    assert (opened(link), opened(link, WORKER)) == ("settings.dotenv_unsafe", site.stat().st_ino)
    assert forked(lambda: as_root.resolve(str(link)), WORKER) == str(site)


def test_what_root_believes_of_a_file(site, work):
    def asked(uid=0):
        def read():
            beliefs = as_root.beliefs()
            file = beliefs.read(str(path), 9)
            try:
                return file and (beliefs.vet(file, "A") or "believed")
            except QueenError:
                return "read"

        return forked(read, uid)

    def simply(uid):
        return forked(
            lambda: [as_root.may_believe(str(path)), as_root.may_believe_file(path.stat())], uid
        )

    path, elsewhere = site / ".env", work / "env"
    assert asked() is None
    elsewhere.touch(0o600)
    path.symlink_to(elsewhere)
    assert (asked(), simply(0)) == ("believed", [True, True])
    give(STRANGER, site)
    assert (asked(), simply(0)) == ("settings.dotenv_unsafe", [False, True])
    elsewhere.chmod(0o644)
    assert (asked(), asked(WORKER)) == ("read", "believed")
    elsewhere.chmod(0o600)
    give(STRANGER, elsewhere)
    assert (asked(), simply(0), simply(WORKER)) == ("read", [False, False], [True, True])
    give(0, elsewhere.rename(path))
    assert asked() == "read"


def test_anyone_else_makes_a_folder_for_themselves(site):
    give(WORKER, site)
    assert (
        forked(lambda: as_root.make_folder_for(User.of(WORKER), f"{site}/a", 0o700), WORKER) is None
    )
    assert (site / "a").stat().st_uid == WORKER


@pytest.mark.parametrize(
    ("started_as", "sudo_uid", "uid", "line"),
    [
        (0, "", 0, "a"),
        (0, "", 1, "sudo -u daemon a"),
        (0, WORKER, 0, "sudo a"),
        (0, WORKER, WORKER, f"sudo -u '#{WORKER}' a"),
        (WORKER, "", WORKER, "a"),
        (WORKER, "x", 0, "sudo a"),
    ],
)
def test_a_hint_runs_as_the_user_that_it_is_meant_for(started_as, sudo_uid, uid, line):
    assert forked(lambda: hints.as_user(uid, ["a"]), started_as, SUDO_UID=sudo_uid) == line


def test_a_hint_remembers_who_started_the_command():
    def said():
        return [hints.from_the_app("a"), hints.change_of_user()]

    assert (forked(said), forked(said, WORKER)) == (["", ""], ["a", ""])
    dropped = forked(lambda: drop.become(User.of(WORKER)) or said())
    assert dropped == ["", f"Root did this as {WORKER}, who needs that access. "]


@pytest.mark.parametrize(("program", "word"), [(None, "/a/queen"), ("/a/queen", "queen")])
def test_the_same_command_again_keeps_the_callers_variables(monkeypatch, program, word):
    monkeypatch.setattr(sys, "argv", ["/a/queen", "doctor"])
    monkeypatch.setattr(hints, "BIN_QUEEN", program)
    line = forked(
        lambda: hints.again_as(0, Gate({"app_dir": "/a"}).caller),
        WORKER,
        QUEEN_SUPERVISOR_STATE_DIRECTORY="/b",
    )
    assert line == f"sudo {word} doctor --state-dir /b"
    assert forked(lambda: hints.again_as(0, Gate({}).caller)) == f"{word} doctor"


def test_only_a_command_of_roots_minds_who_can_change_the_program(site, monkeypatch):
    def fit(uid, **environ):
        return forked(lambda: [*map(hints.is_fit_for, ("", "sudo ", "sudo -u a "))], uid, **environ)

    give(STRANGER, site)
    assert fit(0) == [True] * 3
    monkeypatch.setattr(hints, "BIN_QUEEN", str(site / "artisan"))
    assert (fit(0), fit(WORKER)) == ([False, False, True], [True, False, True])
    site.chmod(0o775)
    assert fit(STRANGER) == [True] * 3
    assert fit(0, SUDO_UID=STRANGER) == [True] * 3
    assert fit(WORKER, SUDO_UID=STRANGER) == [True, False, True]


@pytest.mark.parametrize("swap", [os.symlink, os.link])
def test_root_reads_only_the_file_that_it_judged(site, work, monkeypatch, swap):
    def read():
        return as_root.beliefs().read(f"{site}/.env", 9)

    def swap_and_open(path, open_folder=as_root.open_folder):
        (site / ".env").unlink()
        swap(work / "private", site / ".env")
        return open_folder(path)

    give(STRANGER, site)
    assert forked(read) is None
    (work / "private").touch(0o600)
    (site / ".env").touch()
    monkeypatch.setattr(as_root, "open_folder", swap_and_open)
    assert forked(read) in ("settings.dotenv_unsafe", "filesystem.unreadable")


def test_root_opens_no_pipe_or_device_for_another_user(site):
    give(STRANGER, site)
    (site / ".env").symlink_to("/dev/null")
    assert forked(lambda: as_root.beliefs().read(f"{site}/.env", 9)) == "settings.dotenv_unsafe"
