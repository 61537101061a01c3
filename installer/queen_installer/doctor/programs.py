"""The programs around the engine: the vendored launcher, its Python, and PHP."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from contextlib import suppress

from queen_host.files import read_optional
from queen_host.ownership import require_only_root_writes
from queen_installer.doctor.findings import Findings
from queen_installer.users import User, may_become
from queen_installer.vendoring import vendor
from queen_manifests import documents, limits
from queen_manifests.codes import Code
from queen_manifests.errors import CheckFailed, QueenError, quoted
from queen_manifests.pins import CLIENT

SECONDS = 10
# Used only when the installed client does not state its own.
OLDEST_PHP = (8, 1)
_FUNCTIONS = {
    "pcntl": ("pcntl_signal", "pcntl_async_signals", "pcntl_alarm"),
    "posix": ("posix_kill",),
}


def check_launcher(findings: Findings, path: str, user: User) -> None:
    with findings.checking("launcher"):
        occupant = vendor.occupant(path)
        if occupant == "nothing":
            findings.skipped("launcher", "no launcher is vendored; `queen vendor` writes one")
            return
        if occupant != "ours":
            whose = "Composer's launcher" if occupant == "composer" else "not our launcher"
            force = "" if occupant == "composer" else " --force"
            message = f"{path} is {whose}, so it does not hold the engine to the lock or `.env`"
            fix = f"Run `queen vendor{force}` after each `composer install`."
            raise CheckFailed("launcher.overwritten", message, fix)
        if not vendor.is_current(path):
            message = f"{path} is stale: it is not what this version of `queen vendor` writes"
            raise CheckFailed("launcher.stale", message, "Run `queen vendor`.")
        python = vendor.interpreter_of(path)
        if not may_run(findings, "launcher", python, user):
            return
        fix = "Install Python 3.10 or newer, and run `queen vendor --python PATH`."
        probe = [python, "-IS", "-c", "import sys; print(sys.version_info >= (3, 10))"]
        if _output(probe, user, "launcher.python", fix).strip() != "True":
            raise CheckFailed("launcher.python", f"{python} is older than Python 3.10", fix)
        findings.ok("launcher", f"{path} is current")


def check_php(findings: Findings, php: str, app: str, user: User) -> None:
    with findings.checking("php"):
        wanted = ",".join(f"'{name}'" for names in _FUNCTIONS.values() for name in names)
        present = f"join(' ', array_filter([{wanted}], 'function_exists'))"
        code = f"echo PHP_EOL, 'PHP ', PHP_VERSION, ' ', {present};"
        fix = "Install PHP's command line, or name it with --php."
        output = _output([php, "-r", code], user, "php.missing", fix)
        found = re.search(r"^PHP (\d{1,3})\.(\d{1,3})\S* (.*)", output, re.MULTILINE)
        if not found:
            raise CheckFailed("php.missing", f"{php} is not PHP: it printed {quoted(output)}", fix)
        version, oldest = (int(found[1]), int(found[2])), _oldest_php(app)
        if version < oldest:
            message = f"{php} is PHP {found[1]}.{found[2]}, older than {oldest[0]}.{oldest[1]}"
            findings.problem("php", "php.version", message, "Name a newer one with --php.")
        for extension, names in _FUNCTIONS.items():
            if lacking := [name for name in names if name not in found[3].split()]:
                message = f"{php} lacks {', '.join(lacking)} of the {extension} extension"
                fix = f"Enable {extension}, and take its functions out of disable_functions."
                findings.problem(
                    "php", "php.pcntl" if extension == "pcntl" else "php.posix", message, fix
                )
        findings.ok("php", f"{php} is PHP {found[1]}.{found[2]}, with pcntl and posix")


def _oldest_php(app: str) -> tuple[int, int]:
    """Take the lowest version that the client's own `composer.json` names."""
    with suppress(QueenError, ValueError):
        if found := read_optional(f"{app}/vendor/{CLIENT}/composer.json", limits.MIB):
            required = documents.as_object(
                documents.load(found[0], limits.MIB).get("require"), "it"
            )
            versions = re.findall(r"(?<![\d.])(\d+)\.(\d+)", documents.field(required, "php", str))
            return min((int(major), int(minor)) for major, minor in versions)
    return OLDEST_PHP


def may_run(findings: Findings, check: str, program: str, user: User) -> bool:
    """A file named this program, so it runs as root only if nobody else could have changed it."""
    found = shutil.which(program)
    try:
        if found and user.uid == 0:
            require_only_root_writes(os.stat(found), found)
    except QueenError as error:
        findings.skipped(check, f"root does not run {program}: {error.message}")
        return False
    return True


def _output(command: list[str], user: User, code: Code, fix: str) -> str:
    drop = may_become(user)
    try:
        done = subprocess.run(
            command,
            cwd="/",
            env={"PATH": os.environ.get("PATH", os.defpath)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SECONDS,
            check=False,
            start_new_session=True,
            user=user.uid if drop else None,
            group=user.gid if drop else None,
            extra_groups=os.getgrouplist(user.name, user.gid) if drop else None,
        )
    except OSError as error:
        raise CheckFailed(
            code, f"{user.name} cannot run {command[0]}: {error.strerror}", fix
        ) from None
    except subprocess.TimeoutExpired:
        raise CheckFailed(code, f"{command[0]} did not answer within {SECONDS} s", fix) from None
    return done.stdout.decode(errors="replace")
