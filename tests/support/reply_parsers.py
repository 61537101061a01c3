"""What root's parent takes from a child, as functions of bytes, in the manner of parsers.py."""

import json
import socket
from typing import get_args

from queen_installer.gate import child
from queen_installer.install.in_app import Launchers
from queen_installer.master.running import Running
from queen_installer.site import turn
from queen_installer.site.checks.findings import Findings
from queen_installer.site.managers import MANAGERS
from queen_installer.site.restart import Ready
from queen_installer.site.service.facts import Facts, Layout
from queen_installer.site.service.switch import Live
from queen_installer.system.reporter import Reporter
from queen_manifests import documents
from queen_manifests.codes import Code
from queen_manifests.errors import QueenError

DAY = 86_400


def conversation(data):
    """All that a child says, after which it is gone."""
    heard = []
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data[:50_000])
        theirs.close()
        try:
            ending = child.listen(ours, Reporter(*[heard.append] * 3), lambda asked: {})
            assert type(child.outcome(ending)) is dict
        except ValueError:
            return False
        except QueenError as error:
            assert error.code in get_args(Code) and error.exit_code != 0
            heard += [error.message, error.hint]
        except OSError as error:
            assert "os_error" in ending
            heard += [error.strerror, error.filename]
    assert all(type(each) is str for each in heard)
    return True


def reply(parse, holds):
    def accepts(data):
        try:
            found = parse(documents.load(data, child.LIMIT))
        except ValueError:
            return False
        assert holds(found), found
        return True

    return accepts


def are_plain(*paths):
    """Say whether each could go into a definition as one path, which leads where it seems to."""
    return all(
        path == "/" or (path[0] == "/" and not {"", ".", ".."} & set(path.split("/")[1:]))
        for path in paths
    ) and not any(each < " " or "\x7f" <= each < "\xa0" for each in "".join(paths))


def is_seconds(value):
    return type(value) is int and 0 <= value <= DAY


def _answer(question):
    """Return what the manager would have been asked. The real one is not ours to disturb."""
    unit = b"[Service]\nExecStart=/absent/queen-supervisor\n"
    (service,), asked = MANAGERS["systemd"].read("/absent/a.service", unit), []
    service._activity = lambda: asked.append(0)
    service._journal = lambda since: asked.append(since) or []
    service._host_objections = lambda timing: asked.append(timing.shutdown_grace) or []
    service.answer(question)
    return asked


_FINDING = {"check": "a", "status": "problem", "message": "b", "code": "state.denied", "fix": "c"}
# Each reply's parser, what holds of all that it accepts, and one that it does.
_REPLIES = {
    "layout": (
        Layout.parse,
        lambda it: (
            are_plain(it.launcher, it.python or "/")
            and all(each[0] == "/" and "\0" not in each for each in (*it.trees, *it.shared))
        ),
        {"launcher": "/srv/a/q", "python": "/bin/p", "trees": ["/srv/t"], "shared": ["/srv/s"]},
    ),
    "facts": (
        Facts.parse,
        lambda it: are_plain(it.state_dir) and is_seconds(it.grace),
        {"state_dir": "/srv/s", "is_state_absent": True, "grace": 75, "is_up_to_date": False},
    ),
    "findings": (
        Findings.parse,
        lambda it: are_plain(it.app or "/") and Findings.parse(it.document()).app == it.app,
        {"app": "/srv/a", "findings": [_FINDING]},
    ),
    "ready": (
        Ready.parse,
        lambda it: [*map(type, it)] == [dict, int, int],
        {"status": {"pid": 100}, "workers": 2},
    ),
    "running": (
        Running.parse,
        lambda it: type(it.pid) is int and len(bytes.fromhex(it.program + it.script)) == 64,
        {"pid": 100, "instance_id": "a", "program": "a" * 64, "script": "b" * 64},
    ),
    "launchers": (
        Launchers.parse,
        lambda it: isinstance(it.path, str | None) and type(it.changed) is bool,
        {"path": "/srv/a/q", "changed": True},
    ),
    "live": (
        Live.parse,
        lambda it: isinstance(it.instance, str | None) and is_seconds(it.grace),
        {"instance": "a", "grace": 75},
    ),
    "place": (
        turn._parse_place,
        lambda it: are_plain(it[0]) and is_seconds(it[1]),
        {"path": "/srv/s", "seconds": 90},
    ),
    "question": (
        _answer,
        lambda asked: [*map(type, asked)] == [int] and 0 <= asked[0] <= 2**32,
        {"about": "journal", "number": 1_800_000_000},
    ),
}
_ENDINGS = (
    {"result": {"a": 1}},
    {"error": {"class": "SettingsError", "code": "settings.user", "message": "a", "hint": "b"}},
    {"os_error": {"errno": 13, "reason": "a", "file": "b"}},
)
_REPORTS = b'{"step":"a"}\n{"waiting":"b"}\n{"ask":{}}\n{"note":"c"}\n'
DOCUMENTS = {f"reply-{name}": sample for name, (_, _, sample) in _REPLIES.items()}
PARSERS = {
    "child": (conversation, [_REPORTS + documents.dump(each) for each in _ENDINGS]),
    **{
        f"reply-{name}": (reply(parse, holds), [json.dumps(sample).encode()])
        for name, (parse, holds, sample) in _REPLIES.items()
    },
}
