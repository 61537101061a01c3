"""The parent believes nothing that its child says, and the child keeps nothing of root's."""

import errno
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from queen_installer.gate import child
from queen_installer.gate.child import Child
from queen_installer.system import verbose
from queen_installer.system.child import _stopping_with
from queen_installer.system.reporter import SILENT, Reporter
from queen_installer.system.users import User
from queen_manifests.errors import QueenError, SettingsError
from support import needs
from support.app import eventually
from support.needs import WORKER
from support.reply_parsers import DOCUMENTS, PARSERS

ERROR = {"class": "SettingsError", "code": "settings.user", "message": "a", "hint": "b"}
HOSTILE = {
    "nothing": b"",
    "a pickle": b"cos\nsystem\n(S'true'\ntR.\n",
    "no line's end": b'{"result": {}}',
    "a list": b"[]\n",
    "no key": b"{}\n",
    "two keys": b'{"result": {}, "note": "a"}\n',
    "a key twice": b'{"result": {}, "result": {}}\n',
    "an unknown kind": b'{"show": "a"}\n{"result": {}}\n',
    "a note that is no text": b'{"note": 1}\n{"result": {}}\n',
    "a wait that is no text": b'{"waiting": 1}\n{"result": {}}\n',
    "a result that is no object": b'{"result": []}\n',
    "a question": b'{"ask": {}}\n{"result": {}}\n',
    "deep nesting": b"[" * 100_000 + b"\n",
    "a class that is not ours": json.dumps({"error": ERROR | {"class": "SystemExit"}}).encode(),
    "an unknown code": json.dumps({"error": ERROR | {"code": "a.b"}}).encode(),
    "an errno that is no number": b'{"os_error": {"errno": "a", "reason": "", "file": ""}}\n',
}


def say(data):
    child._sockets[0].sendall(data)


@pytest.mark.parametrize("name", HOSTILE)
def test_what_is_no_answer_is_refused(name):
    data = HOSTILE[name] + b"\n" * HOSTILE[name].startswith(b'{"error"')
    with pytest.raises(QueenError, match="gave no usable answer"):
        Child(lambda _: say(data) or os._exit(0)).result(dict, SILENT)


def test_an_endless_line_is_cut_off():
    def babble(_):
        while True:
            say(b"a" * 65536)

    with pytest.raises(QueenError, match="a message is"):
        Child(babble).result(dict, SILENT)


def test_a_long_answer_arrives_whole():
    assert Child(lambda _: {"a": "b" * 300_000}).result(dict, SILENT) == {"a": "b" * 300_000}


@pytest.mark.parametrize("ending", [b'{"result": {}}\n', b"?\n"])
def test_a_child_that_stays_is_ended(ending):
    needs.linux()
    started = Child(lambda _: say(ending) or time.sleep(999))
    if b"result" in ending:
        started.result(dict, SILENT)
    else:
        with pytest.raises(QueenError):
            started.result(dict, SILENT)
        eventually(started.has_ended)
    assert not Path(f"/proc/{started._pid}").exists()


def test_a_child_that_outlives_us_goes_on_to_its_end(tmp_path):
    def work(link):
        say(b"?\n")
        eventually((tmp_path / "gone").exists)
        link.reporter.note("Nobody hears this.")
        (tmp_path / "done").touch()
        return {}

    with pytest.raises(QueenError):
        (started := Child(work, outlives_us=True)).result(dict, SILENT)
    (tmp_path / "gone").touch()
    eventually(started.has_ended)
    assert (tmp_path / "done").exists() and started.has_ended()


def test_errors_keep_their_kind_in_both_directions():
    def refuse(_):
        raise SettingsError("settings.user", "a", "b")

    for work in (refuse, lambda link: link.ask({})):
        with pytest.raises(SettingsError) as caught:
            Child(work).result(dict, SILENT, refuse)
        assert (caught.value.code, caught.value.hint) == ("settings.user", "b")
    with pytest.raises(FileNotFoundError) as caught:
        Child(lambda _: os.stat("/absent")).result(dict, SILENT)
    found = caught.value
    assert (found.filename, found.strerror) == ("/absent", os.strerror(errno.ENOENT))
    with pytest.raises(OSError) as caught:
        Child(lambda _: _raise(OSError("a"))).result(dict, SILENT)
    assert (caught.value.errno, caught.value.strerror, caught.value.filename) == (0, "a", "")
    with pytest.raises(QueenError, match="ZeroDivisionError"):
        Child(lambda _: 1 / 0).result(dict, SILENT)


def _raise(error):
    raise error


def test_reports_and_questions_pass(monkeypatch):
    heard, waits = [], []
    monkeypatch.setattr(verbose, "listeners", [heard.append])

    def work(link):
        link.reporter.waiting("jobs")
        link.reporter.note("a")
        verbose.say("b")
        link.ask({"forget": True})
        assert link.ask({})["is_waiting"], "only a step ends a wait"
        link.reporter.step("c")
        link.ask({"forget": True})
        quiet = [link.ask({})["is_waiting"] for _ in range(3)]
        link.reporter.waiting("jobs")
        while not link.ask({})["is_waiting"]:
            continue
        return {"quiet": quiet}

    def answer(asked):
        if asked:
            waits.clear()
        return {"is_waiting": bool(waits)}

    reporter = Reporter(heard.append, heard.append, waits.append)
    assert Child(work).result(dict, reporter, answer) == {"quiet": [False] * 3}
    assert heard == ["a", "b", "c"] and set(waits) == {"jobs"}


def test_a_wait_is_shown_again_while_the_child_is_silent(tmp_path):
    def work(link):
        link.reporter.waiting("jobs")
        return {"shown": eventually(lambda: len(os.listdir(tmp_path)) > 1)}

    def show(_):
        (tmp_path / str(len(os.listdir(tmp_path)))).touch()

    assert Child(work).result(dict, Reporter(waiting=show)) == {"shown": True}


def test_a_child_ends_unheard_and_never_returns_to_its_callers_code(tmp_path):
    def work(link):
        for _ in range(100_000):  # Far more than a socket holds.
            link.reporter.waiting("jobs")
        return {"a": 1}

    ours, started = os.getpid(), Child(work)
    if os.getpid() != ours:
        (tmp_path / "returned").touch()
        os._exit(0)
    eventually(started.has_ended)
    assert started.result(dict, SILENT) == {"a": 1} and os.listdir(tmp_path) == []


def test_a_child_has_no_terminal_no_other_socket_and_no_way_back_to_root():
    needs.root()
    other = Child(lambda _: signal.pause())

    def look(_):
        open_sockets = [each for each in (other._socket, *child._sockets) if each.fileno() >= 0]
        return {
            "ids": [*os.getresuid(), *os.getresgid(), *os.getgroups()],
            "leads": os.getsid(0) == os.getpid(),
            "streams": [os.path.samestat(os.fstat(fd), os.stat(os.devnull)) for fd in (0, 1, 2)],
            "sockets": [each.family == socket.AF_UNIX for each in open_sockets],
            "memory": os.stat("/proc/self/mem").st_uid,
        }

    try:
        seen = Child(look, User.of(WORKER)).result(dict, SILENT)
    finally:
        os.kill(other._pid, signal.SIGKILL)
    expected = {"ids": [WORKER] * 7, "leads": True, "streams": [True] * 3, "sockets": [True]}
    assert seen == expected | {"memory": 0}
    with pytest.raises(QueenError, match="ended too soon"):
        other.result(dict, SILENT)


BAD_PATHS = ("", "a", "/a/../b", "/a/", "//a", "/a\nUser=root", "/a\0", "/\ud800", "/" + "a" * 5000)


@pytest.mark.parametrize(
    ("name", "key", "values"),
    [
        ("layout", "launcher", BAD_PATHS),
        ("layout", "python", BAD_PATHS),
        ("layout", "trees", [[""], ["a"], ["/a\0"], "/a", [1], ["/a"] * 1001]),
        ("layout", "shared", [["a"], ["/" + "a" * 5000], None]),
        ("facts", "state_dir", BAD_PATHS),
        ("facts", "grace", [-1, 86_401, True, 1.5, "1\nUser=root"]),
        ("findings", "app", BAD_PATHS),
        ("findings", "findings", [[1], [{"check": "a", "status": "fine", "message": "b"}]]),
        ("ready", "status", [{}, [], {"pid": "1"}]),
        ("running", "program", ["", "g" * 64, None]),
        ("launchers", "changed", [1, None]),
        ("live", "instance", [1, []]),
        ("place", "path", BAD_PATHS),
        ("question", "about", ["restart", "stop", "variables", "__class__"]),
        ("question", "number", [-1, 2**32 + 1, "--file=/etc/shadow", True]),
    ],
)
def test_a_reply_with_one_bad_value_is_refused(name, key, values):
    (accepts, (sound,)), sample = PARSERS[f"reply-{name}"], DOCUMENTS[f"reply-{name}"]
    assert accepts(sound)
    assert [each for each in values if accepts(json.dumps(sample | {key: each}).encode())] == []


def test_a_program_that_is_to_stop_with_us_never_starts_once_we_have_gone():
    for parent, code in ((os.getpid(), 0), (os.getppid(), 1)):
        assert (
            subprocess.run(["true"], preexec_fn=_stopping_with(parent), check=False).returncode
            == code
        )
