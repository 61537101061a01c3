"""What doctor looks at: one release, as its service's user sees it in the service's environment."""

from __future__ import annotations

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from queen_app.app import App
from queen_app.given import Given
from queen_app.settings import APP_DIR, STATE_DIR, Settings
from queen_host.ownership import require_only_root_writes
from queen_installer.doctor.findings import Findings
from queen_installer.master.artisan import Runner
from queen_installer.master.errors import StateDenied
from queen_installer.master.holder import Holder
from queen_installer.master.operate import Master
from queen_installer.service import installed, read_supervisord
from queen_installer.service.account import environment_of, likely_user
from queen_installer.service.plan import carried
from queen_installer.service.site import hint_if_above_the_app, is_same_app
from queen_installer.service.unit import LIMIT, SERVICE_PATH, UNKNOWN, Unit
from queen_installer.supply import config
from queen_installer.system.inputs import read_named_file
from queen_installer.system.users import User, acting_as, may_become
from queen_manifests.errors import CheckFailed, FileSystemError, QueenError, SettingsError


class Request(NamedTuple):
    settings: Settings
    user: str | None
    php: str | None
    unit: str | None
    config: str | None
    shutdown_grace: int | None
    # This very command, for a hint to run it as another user.
    command: list[str]


class Subject(NamedTuple):
    # As the launcher would find them, and as `queen supervisor` does in this shell.
    settings: Settings
    probes: Settings
    runner: Runner
    units: list[Unit]
    # The units were found on this host, so they should be running.
    is_installed: bool
    # What the service starts, in this release. None if no definition says.
    launcher: str | None

    @property
    def user(self) -> User:
        return self.runner.user

    @property
    def can_act(self) -> bool:
        return self.user.uid == os.geteuid() or may_become(self.user)

    def out_of_reach(self, file: str) -> QueenError:
        """Open only what is ours. A folder above it may be closed for good reason."""
        name, app, real = self.user.name, self.settings.app, Path(os.path.realpath(file))
        tops = [Path(top) for top in (app.bin, *self.settings.trees())]
        with acting_as(self.user):
            levels = [*reversed(real.parents), real]
            shut = next((p for p in levels if not os.access(p, os.X_OK, effective_ids=True)), real)
        if top := next((top for top in tops if shut.is_relative_to(top)), None):
            fix = f"Run `{shlex.join(['chmod', '-R', 'go+rX', str(top)])}`."
            if shut == real:
                fix = f"Run `{shlex.join(['chmod', '0755', str(real)])}`."
        else:
            grant = shlex.join(["setfacl", "-m", f"u:{name}:rx", str(shut)])
            fix = f"If {name} is the right user, let it into {shut}: `{grant}`."
        return FileSystemError("filesystem.denied", f"{name} cannot run {file}", fix)

    def require_safe_for_root(self, program: str) -> None:
        """A file named this program, so root runs it only if nobody else could have changed it."""
        found = shutil.which(program, path=self.runner.environ["PATH"])
        if found and self.user.uid == 0 and not self.runner.is_proven:
            try:
                require_only_root_writes(os.stat(found), found)
            except FileSystemError as error:
                message = f"root does not run {program}: {error.message}"
                hint = "Name the user that the workers run as, with --user."
                raise StateDenied("state.denied", message, hint) from None


def find_subject(findings: Findings, request: Request) -> Subject:
    probes, given = request.settings, request.settings.options
    units: list[Unit] = []
    with findings.checking("unit"):
        units = _read_units(request.unit) if request.unit else installed.find_services(probes.app)
    unit = units[0] if units else None
    is_here = bool(unit and unit.app and os.path.isdir(unit.app))
    if request.unit and unit and unit.app and is_here:
        probes = Settings(given, os.environ, default_app=unit.app, any_dotenv=True)
    elif unit and not is_here:
        findings.not_proved("unit", f"the app that {unit.name} names is not on this host")
    probes.app.require()
    if hint := hint_if_above_the_app(probes.app):
        raise SettingsError("settings.app_dir", f"{probes.app.path} is not the app", hint)

    master = None if unit else _running_master(probes)
    if unit and is_here:
        # The service does not get the settings of the shell that this runs in.
        environ = unit.environment | carried(Settings({**given, STATE_DIR.name: None}, {}))
    else:
        theirs = unit.environment if unit else master.environ if master else {}
        path = {} if unit or master else {"PATH": os.environ.get("PATH", SERVICE_PATH)}
        environ = {"PATH": SERVICE_PATH} | path | carried(probes) | theirs
    launcher = _launcher(unit, probes) if unit and is_here else None
    # How to check a signature is the auditor's to say. The launcher checks none.
    signer = {s.variable: os.environ.get(s.variable, "") for s in (*config.SIGNER, config.TUF_ROOT)}
    options = {**given, APP_DIR.name: probes.app.path}
    settings = Settings(options, signer | environ, launcher=launcher or "", any_dotenv=True)

    user = _user(request, unit, master, settings)
    is_installed = bool(units) and not request.unit
    php = request.php or (unit.php if unit and is_here else master.php if master else None)
    is_proven = not request.user and (is_installed or master is not None)
    php = os.path.abspath(php) if request.php and php and "/" in php else php or "php"
    runner = Runner(settings.app, user, php, environment_of(user, environ), is_proven)
    return Subject(settings, probes, runner, units, is_installed, launcher)


def _read_units(path: str) -> list[Unit]:
    file, name = os.path.abspath(path), os.path.basename(path).removesuffix(".service")
    data = read_named_file(Given(path, "--unit"), LIMIT)
    try:
        if not read_supervisord.has_programs(data):
            return [installed.with_drop_ins(name, file, data)]
        programs = read_supervisord.parse(file, data)
        if len(programs) == 1 or (programs := [each for each in programs if each.runs_a_master]):
            return programs
        raise ValueError("none of its programs runs queen-supervisor")
    except ValueError as error:
        fix = "Name a UTF-8 systemd unit or supervisord file. `queen service` prints one."
        raise CheckFailed("unit.malformed", f"cannot use {path}: {error}", fix) from None


def _running_master(probes: Settings) -> Holder | None:
    with suppress(QueenError):
        found = Master(probes.state_dir(), probes.app).look().holder
        # A link or a setting must not make root run this app as the user of another's master.
        if found and is_same_app(App(found.release, found.environ), probes.app):
            return found
    return None


def _launcher(unit: Unit, probes: Settings) -> str | None:
    """A path through `current` is taken in the release that is being looked at."""
    word = unit.launcher
    if word and "/" not in word:
        return shutil.which(word, path=unit.environment["PATH"]) or word
    if word and word.startswith(f"{unit.app}/"):
        return os.path.join(probes.app.path, os.path.relpath(word, unit.app))
    return word


def _user(request: Request, unit: Unit | None, master: Holder | None, settings: Settings) -> User:
    if request.user:
        return Given(request.user, "--user").parsed(User.parse)
    if unit and UNKNOWN not in unit.user:
        return Given(unit.user, f"the user in {unit.file}").parsed(User.parse)
    if master:
        return User.of(master.uid)
    return Given(likely_user(settings), "the service's user (see --user)").parsed(User.parse)
