"""systemd. It is asked what is in force, so none of its rules for finding files are here."""

from __future__ import annotations

import glob
import os

from queen_installer.site.managers import text, tool
from queen_installer.site.managers.interface import (
    Manager,
    Plan,
    Service,
    Survey,
    foreign,
    require_plain_command,
)
from queen_installer.site.managers.systemd import properties, render, shutdown, syntax
from queen_installer.site.managers.systemd.syntax import Line
from queen_installer.site.managers.systemd.unit import Unit


class Systemd(Manager):
    name = Unit.manager
    makes_state = True

    def survey(self, *, may_control: bool) -> Survey:
        if not properties.is_running():
            return Survey([], [])
        try:
            # A stopped unit may not be loaded, and an instance of a template has no file.
            names = {
                *properties.names("list-unit-files", "--type=service"),
                *properties.names("list-units", "--type=service", "--all"),
            }
            shown = properties.show(*sorted(name for name in names if "@." not in name))
        except tool.ManagerFailed as error:
            return Survey([], [f"systemd's units cannot be listed, because {error.message}"])
        units = {
            keys["Id"]: keys for keys in shown if keys.get("LoadState", "") not in ("", "not-found")
        }
        return Survey([Unit.shown(keys) for keys in units.values()], [])

    def read(self, file: str, data: bytes) -> list[Service]:
        name = os.path.basename(file).removesuffix(".service")
        drop_ins = sorted(glob.glob(f"{glob.escape(file)}.d/*.conf"))
        contents = [data, *map(text.read, drop_ins)]
        keys = properties.of_lines(
            name, (line for each in contents for line in syntax.lines_of(each))
        )
        keys.pop("Id", None)  # That would make it look like systemd's own answer.
        return [Unit(name, [file, *drop_ins], keys)] if "ExecStart" in keys else []

    def render(self, plan: Plan) -> str:
        return render.render(plan, _lines_to_replace(plan))

    def require_usable(self, plan: Plan) -> None:
        if not properties.is_running():
            raise tool.absent("systemd is not running here")

    def file_for(self, plan: Plan) -> str:
        return f"{shutdown.FOLDER}/{plan.name}.service"

    def companions(self, plan: Plan) -> dict[str, str]:
        companion = shutdown.companion_text(plan.name, plan.stop_deadline)
        return {shutdown.companion_file(plan.name): companion}

    def prepare(self, plan: Plan) -> None:
        """A unit needs nothing."""

    def load(self, plan: Plan) -> Service:
        tool.run("systemctl", "enable", "--", unit := f"{plan.name}.service")  # It reloads, too.
        shutdown.start_companion(plan.name)
        return Unit.shown(properties.show(unit)[0])


def _lines_to_replace(plan: Plan) -> list[Line]:
    if not isinstance(unit := plan.existing, Unit):
        return []
    own, *drop_ins = unit.files
    for file in drop_ins:
        overriding = ["ExecStart", "WorkingDirectory", *["User"] * (unit.user != plan.user)]
        for key in filter(unit.keys_by_file.get(file, {}).__contains__, overriding):
            message = f"{file} sets {key}, which would override a new definition"
            raise foreign(message, "Remove that line")
    require_plain_command(own, [*unit.command.additions, *unit.command.variables])
    try:
        return [line for line in syntax.lines_of(text.read(own)) if line.key not in plan.dropped]
    except (OSError, ValueError) as error:
        message = f"cannot read {own}, whose other lines must be kept: {text.cause(error)}"
        raise foreign(message, "Fix that") from None
