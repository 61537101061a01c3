"""Do part of a command in a child, and believe nothing that it says.

The child may have become a user who can kill it, and whose files it has parsed. So it has no
terminal, and one socket, on which each message is a line of JSON with one key. It may report, ask
one of the parent's own questions, and end with a result or an error. The caller parses the result.
"""

from __future__ import annotations

import os
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, NoReturn, TypeVar, cast, get_args

from queen_installer.gate import drop
from queen_installer.system import verbose
from queen_installer.system.reporter import Reporter
from queen_installer.system.users import User
from queen_manifests import documents, limits
from queen_manifests.codes import Code
from queen_manifests.documents import Document, field
from queen_manifests.errors import QueenError

T = TypeVar("T")
# Room for a status of 1 MiB, with each of its characters escaped.
LIMIT = 8 * limits.MIB
_TICK = 0.1
_sockets: list[socket.socket] = []


class Link(NamedTuple):
    """What the work has of the process that started it."""

    reporter: Reporter
    ask: Callable[[Document], Document]


Work = Callable[[Link], Document]
Answer = Callable[[Document], Document]


def no_questions(_: Document) -> Document:
    raise ValueError("it asked a question")


class Child:
    def __init__(self, work: Work, user: User | None = None, *, outlives_us: bool = False) -> None:
        """Start `work` in a session of its own, as `user` if there is one.

        With `outlives_us`, it runs to its end after Ctrl-C, a closed terminal or our death.
        """
        self._socket, theirs = socket.socketpair()
        _sockets.append(self._socket)
        self._outlives_us, self._is_reaped, self._pid = outlives_us, False, os.fork()
        if self._pid == 0:
            _be_the_child(work, user, theirs, outlives_us)
        theirs.close()

    def has_ended(self) -> bool:
        self._is_reaped = self._is_reaped or os.waitpid(self._pid, os.WNOHANG)[0] != 0
        return self._is_reaped

    def result(
        self, parse: Callable[[Document], T], reporter: Reporter, answer: Answer = no_questions
    ) -> T:
        """Pass on its reports and answer its questions, until it gives a result or an error."""
        has_finished = False
        try:
            ending = listen(self._socket, reporter, answer)
            has_finished = True
            return parse(outcome(ending))
        except ValueError as error:
            message = f"a child process of this command gave no usable answer: {error}"
            hint = "It may have been killed. Run this again to finish what it began."
            raise QueenError("internal.error", message, hint) from None
        finally:
            self._socket.close()
            if has_finished and not self.has_ended():
                os.kill(self._pid, signal.SIGKILL)  # It has said all, and must not keep us waiting.
                self._is_reaped = bool(os.waitpid(self._pid, 0))
            if not (self._outlives_us or self.has_ended()):
                os.kill(self._pid, signal.SIGINT)  # It then ends the programs that it started.


def listen(line: socket.socket, reporter: Reporter, answer: Answer) -> Document:
    """Return the child's last message. Each fault of the child's is a ValueError."""
    unread, waiting_for = bytearray(), ""
    reports = {"step": reporter.step, "note": reporter.note, "verbose": verbose.say}
    while True:
        if waiting_for:
            reporter.waiting(waiting_for)
        if not select.select([line], [], [], _TICK)[0]:
            continue
        for message in _messages(line, unread):
            (kind,) = message
            if kind in ("result", "error", "os_error"):
                return message
            if kind == "ask":
                reply = _ending(partial(answer, documents.as_object(message[kind], "its question")))
                with suppress(ConnectionError):  # The next read finds that it has gone.
                    line.sendall(documents.dump(reply))
            elif kind == "waiting":
                waiting_for = field(message, kind, str)
            elif kind in reports:
                waiting_for = "" if kind == "step" else waiting_for
                reports[kind](field(message, kind, str))
            else:
                raise ValueError("it sent a message of an unknown kind")


def outcome(ending: Document) -> Document:
    """Return the result in a last message, or raise its error."""
    ((kind, value),) = ending.items()
    said = documents.as_object(value, "its last message")
    if kind == "result":
        return said
    if kind == "os_error":
        raise OSError(
            field(said, "errno", int), field(said, "reason", str), field(said, "file", str)
        )
    error, code = _errors(QueenError).get(field(said, "class", str)), field(said, "code", str)
    if error is None or code not in get_args(Code):
        raise ValueError("it named an error that does not exist")
    raise error(cast(Code, code), field(said, "message", str), field(said, "hint", str))


def _messages(line: socket.socket, unread: bytearray) -> list[Document]:
    """Read once, and return the messages that are now whole."""
    chunk = b""
    with suppress(ConnectionError):
        chunk = line.recv(64 * limits.KIB)
    unread += chunk
    if not chunk or len(unread) > LIMIT:
        raise ValueError(limits.too_large("a message", LIMIT) if chunk else "it ended too soon")
    if b"\n" not in chunk:
        return []
    *whole, unread[:] = unread.split(b"\n")
    return [documents.load(bytes(each), LIMIT) for each in whole]


def _errors(base: type[QueenError]) -> dict[str, type[QueenError]]:
    below = (item for each in base.__subclasses__() for item in _errors(each).items())
    return {base.__name__: base, **dict(below)}


def _ending(work: Callable[[], Document]) -> Document:
    """Return the message that tells how `work` ended."""
    try:
        return {"result": work()}
    except QueenError as error:
        return _message_of(error)
    except OSError as error:
        said = {"reason": str(error.strerror or error), "file": str(error.filename or "")}
        return {"os_error": {"errno": error.errno or 0, **said}}


def _message_of(error: QueenError) -> Document:
    said = {"code": error.code, "message": error.message, "hint": error.hint}
    return {"error": {"class": type(error).__name__, **said}}


def _be_the_child(work: Work, user: User | None, line: socket.socket, outlives: bool) -> NoReturn:
    unread, waiting_for = bytearray(), ""

    def send(message: Document) -> None:
        with suppress(*[ConnectionError] * outlives):
            line.sendall(documents.dump(message))

    def report(kind: str, text: str) -> None:
        """Say each wait once, so that a parent that was suspended holds nothing up."""
        nonlocal waiting_for
        if (kind, text) != ("waiting", waiting_for):
            send({kind: text})
        waiting_for = {"waiting": text, "step": ""}.get(kind, waiting_for)

    def ask(question: Document) -> Document:
        send({"ask": question})
        while not (replies := _messages(line, unread)):
            continue
        return outcome(replies[0])

    def begin() -> Document:
        if user:
            drop.become(user)
        reports = (partial(report, kind) for kind in ("step", "note", "waiting"))
        return work(Link(Reporter(*reports), ask))

    try:
        os.setsid()
        for fd in (0, 1, 2):  # A terminal can be typed into, and ssh would wait for them to close.
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        for other in _sockets:  # Those of other children, and the one to our parent's parent.
            other.close()
        _sockets[:] = [line]
        verbose.listeners[:] = [partial(report, "verbose")] * len(verbose.listeners)
        send(_ending(begin))
    except Exception as error:
        send(_message_of(verbose.bug(error)))
    finally:
        os._exit(0)
