"""Work that must reach its end even if this process does not."""

from __future__ import annotations

import os
import pickle
import select
from collections.abc import Callable
from typing import NoReturn

from queen_manifests.errors import QueenError

_PAUSE = 0.1


def run_detached(work: Callable[[], None], meanwhile: Callable[[], None]) -> None:
    """Wait for `work`, and raise its error. It runs in a child with a session of its own, which
    Ctrl-C, a closed SSH session and a signal to this process or its group do not reach.
    """
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        _be_the_child(work, writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        while not select.select([pipe], [], [], _PAUSE)[0]:
            meanwhile()
        report = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if report:
        kind, *parts = pickle.loads(report)  # Only our own child can write to this pipe.
        raise kind(*parts)
    if status:
        message = f"the process that changes the service ended with status {status}"
        raise QueenError("internal.error", message, "Run this again to finish the change.")


def _be_the_child(work: Callable[[], None], pipe: int) -> NoReturn:
    status = 1
    try:
        os.setsid()
        for fd in (0, 1, 2):  # Or ssh would wait for them to close.
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        work()
        status = 0
    except QueenError as error:
        os.write(pipe, pickle.dumps((type(error), error.code, error.message, error.hint)))
    except OSError as error:
        os.write(pipe, pickle.dumps((OSError, error.errno, error.strerror, error.filename)))
    finally:
        os._exit(status)
