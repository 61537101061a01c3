"""Put a definition in place or take it away, with no job cut short."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from queen_installer.disk import files
from queen_installer.disk.output import OutputFolder, write_file
from queen_installer.master.errors import NotReady, OtherApp
from queen_installer.master.health import Health
from queen_installer.master.operate import Master, Seen
from queen_installer.master.state import MASTER_LOCK
from queen_installer.service import installed
from queen_installer.service.managers import SECONDS, ManagerFailed, Running, Supervisord, Systemd
from queen_installer.service.plan import Plan, stop_deadline
from queen_installer.service.unit import Unit
from queen_manifests.errors import CheckFailed, QueenError, SettingsError

Tell = Callable[[str], None]
_ENDINGS = (signal.SIGHUP, signal.SIGTERM)


def is_services(unit: Unit, running: Running | None, seen: Seen) -> bool:
    """With no `running`, the manager answers only root."""
    if running:
        return running.has(seen.health.status.document.get("pid"))
    return seen.holder is not None and unit.has_started(seen.holder.pid, seen.holder.environ)


def file_of(plan: Plan, manager: Systemd | Supervisord) -> str:
    """A file in /etc takes the place of a package's unit, or of a template."""
    is_own = plan.existing and isinstance(manager, Supervisord)
    return plan.existing.file if plan.existing and is_own else manager.file()


def start(
    plan: Plan,
    text: str,
    manager: Systemd | Supervisord,
    master: Master,
    seconds: float,
    tell: Tell,
) -> Health:
    file = file_of(plan, manager)
    before = _write(file, text.encode(), plan.existing, tell)
    try:
        manager.look()
    except ManagerFailed as error:  # Left there, it would keep every other program from starting.
        if before is None:
            os.unlink(file)
        else:
            write_file(file, before)
        error.hint += f" The change to {file} was taken back."
        raise
    try:
        _put_in_force(plan, manager, master, tell)
    except QueenError as error:
        error.hint += f" {file} is written, but the workers have not moved to it: run this again."
        raise
    health = wait(manager, master, seconds)
    if not manager.look().has(pid := health.status.document.get("pid")):
        raise CheckFailed(
            "service.taken",
            f"{plan.name} is installed, but something else keeps starting a master (PID {pid})",
            "Remove that other service or cron job. This one then takes over by itself.",
        )
    return health


def wait(manager: Systemd | Supervisord, master: Master, seconds: float) -> Health:
    try:
        return master.wait_until_ready(seconds)
    except NotReady as error:
        error.message = f"{manager.name} is installed and keeps trying, but {error.message}"
        error.hint = f"Run `queen doctor`, and see its log with `{manager.log_command}`."
        raise


def remove(unit: Unit, manager: Systemd | Supervisord, master: Master, tell: Tell) -> None:
    """The file goes last, so that a run that was cut short finds the service again."""
    running, seen = manager.look(), None
    with suppress(OtherApp):  # Then this service never got its own master started.
        seen = (master := master.in_charge()).running()
    is_managed = seen is not None and running.has(seen.health.status.document.get("pid"))
    with _drained(master, seen if is_managed else None, tell):
        manager.stop(stop_deadline(0) + master.default_wait("terminate") if is_managed else SECONDS)
        if (running := manager.look()).pid:
            message = f"{unit.name} is still {running.state}, so it was not removed"
            raise ManagerFailed("service.manager", message, f"See `{manager.log_command}`.")
    if isinstance(manager, Supervisord) or unit.file == manager.file():
        folder, name = os.path.split(unit.file)
        with OutputFolder.create(folder) as output:
            kept = _name_to_keep(unit.file, installed.read(unit.file))
            os.rename(name, kept, src_dir_fd=output.fd, dst_dir_fd=output.fd)
        tell(f"Stopped {unit.name}, and moved {unit.file} to {folder}/{kept}.")
    else:
        tell(f"Stopped and disabled {unit.name}. {unit.file} is not ours to remove.")
    manager.forget()


def _put_in_force(plan: Plan, manager: Systemd | Supervisord, master: Master, tell: Tell) -> None:
    file, running, new = file_of(plan, manager), manager.look(), master
    seen = (master := new.in_charge()).running()
    is_managed = seen is not None and running.has(seen.health.status.document.get("pid"))
    manager.enable()
    is_settled = is_managed and master is new and not running.is_stale
    if seen and is_settled and _is_up_to_date(seen, master, file):
        return tell(f"{plan.name} is running already, and {file} is unchanged.")
    if seen and not is_managed:
        tell("Stopping the master that runs outside the service, once its jobs have finished.")
        master.stop(None)
    with _drained(master, seen if is_managed else None, tell):
        manager.restart(plan.stop_deadline + SECONDS)
    return tell(f"Started {plan.name} as {plan.user}.")


def _write(file: str, data: bytes, existing: Unit | None, tell: Tell) -> bytes | None:
    """Return what was there."""
    folder, name = os.path.split(file)
    with OutputFolder.create(folder) as output:
        before = installed.read(file) if output.has(name) else None
        if before == data:
            files.discard(output.fd, files.partial_name(name))
            return before
        if before is not None and not (existing and existing.file == file):
            message = f"{file} is there already, and is not this app's service"
            raise SettingsError("service.taken", message, "Choose another name with --name.")
        if before is not None:
            output.write(kept := _name_to_keep(file, before), before, 0o600)
            tell(f"Kept the definition that was there as {folder}/{kept}.")
        output.write(name, data)
    tell(f"Wrote {file}.")
    if existing and "ProtectSystem" in existing.keys and b"ProtectSystem" not in data:
        tell("Jobs now run with no sandbox. To have one, run this again with --hardened.")
    return before


def _name_to_keep(file: str, data: bytes) -> str:
    """No earlier copy is lost. Neither manager reads a file whose name begins with a dot."""
    folder, name = os.path.split(file)
    kept, number = f".{name}.previous", 1
    while files.exists(path := f"{folder}/{kept}") and installed.read(path) != data:
        kept = f".{name}.previous.{(number := number + 1)}"
    return kept


def _is_up_to_date(seen: Seen, master: Master, file: str) -> bool:
    """A master writes its lock as it starts. An older one is of an earlier definition."""
    started = os.lstat(f"{master.state_dir}/{MASTER_LOCK}").st_mtime_ns
    is_this_release = seen.holder is None or seen.holder.release == master.app.path
    is_running = seen.health.status.live and not seen.health.status.document.get("paused")
    return is_running and is_this_release and started > os.stat(file).st_mtime_ns


@contextmanager
def _drained(master: Master, seen: Seen | None, tell: Tell) -> Iterator[None]:
    """Let jobs finish first. The definition in force may allow a stop only ten seconds."""
    if not (seen and seen.health.status.live):
        yield
        return
    tell("Letting the running jobs finish.")
    instance = str(seen.health.status.instance_id)
    # A closed SSH session must not leave the master paused, any more than Ctrl-C does.
    handlers = {each: signal.signal(each, signal.default_int_handler) for each in _ENDINGS}
    try:
        master.request("pause", instance, master.default_wait("pause"))
        yield
    except BaseException:
        with suppress(QueenError):
            Master(master.state_dir, master.app).request("continue", instance, 5)
        raise
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
