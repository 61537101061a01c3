"""Who can change where a path leads."""

import os
import pwd
import subprocess

import pytest

from queen_installer.system import paths
from queen_installer.system.paths import only_root_writes, trail, unresolved
from support import needs
from support.needs import STRANGER, WORKER


@pytest.fixture
def file(work):
    needs.root()
    (work / "folder").mkdir()
    (work / "folder/file").touch()
    return work / "folder/file"


@pytest.mark.parametrize(
    ("mode", "folders", "files", "redirectors", "writers"),
    [
        (0o755, 0, 0, set(), set()),
        (0o755, WORKER, 0, {WORKER}, set()),
        (0o755, 0, WORKER, set(), {WORKER}),
        (0o775, 0, 0, {"the members of group 0"}, set()),
        (0o757, 0, 0, {"all users"}, set()),
        (0o1777, 0, 0, set(), set()),
        (0o1777, STRANGER, WORKER, {STRANGER, WORKER}, set()),
    ],
)
def test_who_can_redirect_and_who_can_write(file, mode, folders, files, redirectors, writers):
    file.parent.chmod(mode)
    os.chown(file.parent, folders, -1)
    os.chown(file, files, -1)
    way = trail(str(file))
    assert (way.redirectors, way.writers) == ({0} | redirectors, {0} | redirectors | writers)
    assert only_root_writes("/", str(file)) == (not redirectors | writers)


def test_a_users_own_group_is_no_other_writer_unless_an_access_list_hides_behind_it(file):
    def others(access, path):
        subprocess.run([needs.program("setfacl"), "-m", f"u:{WORKER}:{access}", path], check=True)
        return trail(str(file)).writers_besides(0, STRANGER)

    os.chown(file, STRANGER, STRANGER)
    file.chmod(0o664)
    assert others("rx", file.parent) == set()
    assert others("rw", file) == {f"the members of group {STRANGER}"}


def test_a_group_with_a_users_number_need_not_be_their_own(file):
    uid = next(each.pw_uid for each in pwd.getpwall() if each.pw_uid != each.pw_gid)
    os.chown(file, uid, uid)
    file.chmod(0o664)
    assert trail(str(file)).writers_besides(0, uid) == {f"the members of group {uid}"}


def test_a_name_that_is_free_is_anyones_who_can_make_it(file):
    file.parent.chmod(0o1757)
    way = trail(f"{file.parent}/new/../next/one")
    assert way.real == f"{file.parent}/next/one"
    assert way.writers == {0, "all users"}


def test_every_link_on_the_way_counts(file, work):
    (work / "first").symlink_to("second/../folder")
    (work / "second").symlink_to(file.parent)
    os.lchown(work / "second", WORKER, -1)
    way = trail(f"{work}/first/file")
    assert (way.real, way.redirectors) == (str(file), {0, WORKER})
    assert way.links == {f"{work}/first": 0, f"{work}/second": WORKER}
    assert way.up_to(f"{work}/first").redirectors == {0}


def test_a_loop_ends_and_no_descriptor_stays_open(file, work, monkeypatch):
    (work / "loop").symlink_to("loop")
    monkeypatch.chdir(work)
    before = os.listdir("/proc/self/fd")
    assert (trail("loop").real, trail("folder/file").real) == (f"{work}/loop", str(file))
    assert trail("folder/file/below").real == f"{file}/below"
    assert os.listdir("/proc/self/fd") == before


def test_a_folder_that_is_moved_meanwhile_does_not_change_what_is_above_it(file, work, monkeypatch):
    def open_and_move(name, *flags, real_open=os.open, **where):
        fd = real_open(name, *flags, **where)
        if name == "folder":
            file.parent.rename(work / "other/folder")
        return fd

    (work / "other").mkdir()
    monkeypatch.setattr(os, "open", open_and_move)
    way = trail(f"{file.parent}/..")
    monkeypatch.undo()
    assert os.path.samestat(way.entries[str(work)], work.stat())


def test_a_link_that_was_replaced_since_its_owner_was_noted(work, stack):
    (link := work / "link").symlink_to("one")
    noted = link.lstat()
    (work / "next").symlink_to("two")
    (work / "next").rename(link)
    stack.callback(os.close, fd := os.open(work, os.O_RDONLY))
    with pytest.raises(OSError, match="replaced"):
        paths._target("link", fd, noted)


@pytest.mark.parametrize(
    ("folders", "files", "is_public"),
    [(0o711, 0o644, True), (0o754, 0o644, False), (0o755, 0o751, False)],
)
def test_what_every_user_may_read(file, folders, files, is_public):
    file.parent.chmod(folders)
    file.chmod(files)
    assert trail(str(file)).is_public == is_public


def test_a_path_is_made_absolute_as_the_shell_sees_it(work, monkeypatch):
    (work / "releases/1").mkdir(parents=True)
    (work / "current").symlink_to("releases/1")
    (work / "releases/1/link").symlink_to("/usr")
    monkeypatch.chdir(work / "current")
    monkeypatch.setenv("PWD", f"{work}/current")
    assert unresolved("a") == f"{work}/current/a"
    assert unresolved("../2") == f"{work}/releases/2"
    monkeypatch.delenv("PWD")
    assert (unresolved("link"), unresolved("link/..")) == (f"{work}/releases/1/link", "/")
