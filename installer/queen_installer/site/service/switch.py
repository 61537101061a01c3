"""Have a manager stop or restart a service, with no job cut short and no master left paused.

The definition in force may allow a stop only ten seconds, so the master may have to be paused
first. Nothing could undo that after a SIGKILL, so a child does it all, which no signal to us ends.
It tells the manager as root, and has the master's own user do all that touches the master.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from queen_installer.gate.child import Answer, Child, Link, no_questions
from queen_installer.gate.decide import Gate
from queen_installer.master.drain import Drain
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master, attempts
from queen_installer.master.timing import Timing, stop_deadline
from queen_installer.site.managers.interface import Service
from queen_installer.site.managers.tool import SECONDS
from queen_installer.system.inputs import MAX_SECONDS
from queen_installer.system.reporter import SILENT, Reporter
from queen_installer.system.users import User
from queen_manifests.documents import Document, field, optional_text
from queen_manifests.errors import QueenError

Step = Callable[[Master, Link], None]


class Old(NamedTuple):
    """The master that is to go, if there is one in that state directory."""

    gate: Gate
    state_dir: str
    user: User
    # None if it cannot be seen.
    process: Holder | None = None

    @classmethod
    def of(cls, gate: Gate, process: Holder) -> Old:
        return cls(gate, process.state_dir, User.of(process.uid)._replace(gid=process.gid), process)

    def take(self, step: Step, reporter: Reporter = SILENT, answer: Answer = no_questions) -> None:
        """Have the master's user take one step."""

        def work(link: Link) -> Document:
            step(Master(self.state_dir, reporter=link.reporter), link)
            return {}

        self.gate.run_as(self.user, work, dict, reporter, answer)

    def look(self) -> Live:
        return self.gate.run_as(
            self.user, lambda _: _look(Master(self.state_dir)), Live.parse, SILENT
        )


class Live(NamedTuple):
    # None if no master is live.
    instance: str | None
    grace: int

    @classmethod
    def parse(cls, reply: Document) -> Live:
        grace = min(max(field(reply, "grace", int), 0), MAX_SECONDS)
        return cls(optional_text(reply, "instance", str), grace)


def switch(
    service: Service, old: Old | None, act: Callable[[float], None], reporter: Reporter
) -> None:
    """`act` stops the service, and is told how long that may take."""
    instance, grace = old.look() if old else Live(None, 0)
    process = old.process if old else None
    own = process if process and service.runs(process) else None
    would_cut_a_job = own and not (
        service.is_main_process(own) and service.drains_at_a_stop(Timing("its status", grace))
    )
    paused = old if instance and would_cut_a_job else None

    def pause(master: Master, _: Link) -> None:
        master.request("pause", instance, master.default_wait("pause"))

    def resume(master: Master, _: Link) -> None:
        master.request("continue", instance, 5)

    def stop_if_left(master: Master, _: Link) -> None:
        """A shell with no exec takes the manager's signal, and leaves the master behind."""
        if instance and (master.lock() or {}).get("instance_id") == instance:
            master.stop(None)

    def work(_: Link) -> Document:
        if old and not own:
            old.take(lambda master, _: master.stop(None))
        try:
            if paused:
                paused.take(pause)
            act(stop_deadline(grace) + SECONDS)
            if old:
                old.take(stop_if_left)
        except BaseException:
            with suppress(QueenError):
                if paused:
                    paused.take(resume)
            raise
        return {}

    job = Child(work, outlives_us=True)
    if old and instance:
        outside = "" if own else " of the master that runs outside the service"
        reporter.step(
            f"Letting the running jobs{outside} finish. That goes on even if you "
            "interrupt this command."
        )
        watch = partial(_watch, instance, process is not None)
        old.take(watch, reporter, lambda _: {"has_ended": job.has_ended()})
    job.result(dict, reporter)


def _look(master: Master) -> Document:
    if not ((seen := master.running()) and seen.health.status.live):
        return Live(None, 0)._asdict()
    status = seen.health.status
    return Live(str(status.instance_id), Timing.of(status.configuration, "").grace[0])._asdict()


def _watch(instance: str, sees_processes: bool, master: Master, link: Link) -> None:
    drain = Drain(instance, sees_processes=sees_processes)
    for _ in attempts(math.inf):
        has_ended = link.ask({})["has_ended"]
        with suppress(QueenError):
            drain.take(master.look().health.status)
        if has_ended:
            break
        link.reporter.waiting(drain.waiting_for())
    if harm := drain.harm():
        link.reporter.note(harm)
