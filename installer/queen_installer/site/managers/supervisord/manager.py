"""supervisord."""

from __future__ import annotations

import os
import re
import shutil

from queen_installer.disk.output import OutputFolder
from queen_installer.site.managers import text, tool
from queen_installer.site.managers.interface import Manager, Plan, Service, Survey
from queen_installer.site.managers.supervisord import daemon_unit, files
from queen_installer.site.managers.supervisord.files import AllFiles
from queen_installer.site.managers.supervisord.program import Program
from queen_installer.site.managers.supervisord.render import render
from queen_installer.system.users import User
from queen_manifests.errors import SettingsError


class Supervisord(Manager):
    name = Program.manager
    takes_a_paste = True

    def survey(self, *, may_control: bool) -> Survey:
        if not (main := files.main_file()):
            return Survey([], [])
        programs = _programs(whole := files.read_all(main), may_control)
        reasons = whole.unread.items()
        return Survey(
            programs, [f"{file} cannot be read: {text.cause(why)}" for file, why in reasons]
        )

    def read(self, file: str, data: bytes) -> list[Service]:
        if not re.search(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*\[program:", data):
            return []
        programs = _programs(whole := AllFiles({file: files.sections(data)}, {}), may_control=False)
        for error in whole.unread.values():
            raise error
        return programs

    def render(self, plan: Plan) -> str:
        return render(plan, f"{_log_folder(plan)}/master.log" if plan.is_by_root else None)

    def require_usable(self, plan: Plan) -> None:
        if User.parse(plan.user).name.isdigit():
            message = f"supervisord cannot run a program as uid {plan.user}, which has no account"
            raise SettingsError("settings.user", message, "Name a user with an account, by --user.")
        if plan.is_by_root:
            files.control("reread")

    def file_for(self, plan: Plan) -> str:
        """Debian includes conf.d/*.conf, and Red Hat supervisord.d/*.ini."""
        if plan.existing:
            return plan.existing.files[0]
        main = files.required_main_file()
        for pattern in files.included(main, files.read_all(main).files.get(main, {})):
            if found := re.fullmatch(r"([^*?\[]*/)\*([^*?\[/]*)", pattern):
                return f"{found[1]}{plan.name}{found[2]}"
        hint = "Give it an [include] section such as `files = conf.d/*.conf`."
        raise tool.ManagerFailed("service.manager", f"{main} includes no folder of programs", hint)

    def companions(self, plan: Plan) -> dict[str, str]:
        return daemon_unit.additions(plan.stop_deadline)

    def prepare(self, plan: Plan) -> None:
        if f"={_log_folder(plan)}/" in self.render(plan):
            with OutputFolder.create(_log_folder(plan), follow=False) as folder:
                os.fchmod(folder.fd, 0o750)
                os.fchown(folder.fd, 0, User.parse(plan.user).gid)

    def load(self, plan: Plan) -> Service:
        files.control("reread")
        daemon_unit.load()
        return next(
            each for each in self.survey(may_control=True).services if each.name == plan.name
        )

    def is_installed_as(self, plan: Plan) -> bool:
        if not isinstance(program := plan.existing, Program):
            return False
        command, environment = program.command, program.environment
        php = shutil.which(command.php or "php", path=environment["PATH"]) or command.php
        found = (command.launcher, command.app, php, program.user)
        return (
            found == (plan.launcher, plan.app, plan.php, plan.user)
            and all(environment.get(name) == value for name, value in plan.variables.items())
            and (program.stop_seconds or 0) >= plan.stop_deadline
        )


def _log_folder(plan: Plan) -> str:
    return f"/var/log/queen-{plan.name.removeprefix('queen-')}"


def _programs(whole: AllFiles, may_control: bool) -> list[Service]:
    """A file with a command that supervisord would refuse joins those that cannot be read."""
    sections = [(file, *each) for file, found in whole.files.items() for each in found.items()]
    daemon = next((keys for _, section, keys in sections if section == "supervisord"), {})
    groups = {
        program.strip(): section.removeprefix("group:")
        for _, section, keys in sections
        if section.startswith("group:")
        for program in keys.get("programs", "").split(",")
    }
    programs: list[Service] = []
    for file, section, _ in sections:
        kind, _, name = section.partition(":")
        try:
            if kind == "program" and name:
                programs.append(Program(name, file, whole, daemon, groups.get(name), may_control))
        except ValueError as error:
            whole.unread[file] = error
    return programs
