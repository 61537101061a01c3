"""The PHP that the service would find."""

from __future__ import annotations

import re
from contextlib import suppress

from queen_app.app import App
from queen_installer.site.checks.inspection import Inspection
from queen_installer.site.php_versions import installed_versions
from queen_installer.site.runner import AppFailed
from queen_manifests import documents, limits
from queen_manifests.codes import Code
from queen_manifests.errors import CheckFailed, QueenError, quoted

# What Queen's client needs. Used only when the installed one does not say.
OLDEST = (8, 3)
_EXTENSIONS: tuple[tuple[str, Code, tuple[str, ...]], ...] = (
    ("pcntl", "php.pcntl", ("pcntl_signal", "pcntl_async_signals", "pcntl_alarm")),
    ("posix", "php.posix", ("posix_kill",)),
)
_PROBE = "echo PHP_EOL, 'PHP ', PHP_VERSION, ' ', join(' ', array_filter({}, 'function_exists'));"


def check(it: Inspection) -> None:
    findings, php = it.findings, it.site.php
    if not it.can_act:
        findings.not_proved(f"{php} was not tried")
        return
    another = f"name another with `{it.install_command} --php PATH`"
    wanted = [name for _, _, names in _EXTENSIONS for name in names]
    try:
        finished = it.site.runner.run([php, "-r", _PROBE.format(wanted)])
    except AppFailed as error:
        raise CheckFailed("php.missing", error.message, f"Install it, or {another}.") from None
    pattern = r"^PHP (\d{1,3})\.(\d{1,3})\S* (.*)"
    if not (found := re.search(pattern, finished.out.decode(errors="replace"), re.MULTILINE)):
        message = f"{php} is not PHP's command line: it printed {quoted(finished.summary)}"
        raise CheckFailed("php.missing", message, f"Install PHP's CLI, or {another}.")
    version, oldest = f"PHP {found[1]}.{found[2]}", _oldest(it.site.app)
    if (int(found[1]), int(found[2])) < oldest:
        message = f"{php} is {version}, and Queen's client needs {oldest[0]}.{oldest[1]}"
        findings.problem("php.version", message, f"Upgrade it, or {another}.")
    for extension, code, names in _EXTENSIONS:
        if lacking := [name for name in names if name not in found[3].split()]:
            message = f"{php} lacks {', '.join(lacking)} of the {extension} extension"
            fix = f"Enable {extension}, and take its functions out of disable_functions."
            findings.problem(code, message, fix)
    if php in ("php", "/usr/bin/php") and len(installed_versions(it.site.environ["PATH"])) > 1:
        message = f"the host has several versions of PHP, and jobs run on its default, {version}"
        findings.note(message, f"If the site deploys with another, {another}.")
    findings.ok(f"{php} is {version}, with pcntl and posix")


def _oldest(app: App) -> tuple[int, int]:
    """Take the lowest version that the client's own `composer.json` names."""
    with suppress(QueenError, ValueError):
        if found := app.beliefs.read(f"{app.client}/composer.json", limits.MIB):
            document = documents.load(found.data, limits.MIB)
            required = documents.as_object(document.get("require"), "it")
            constraint = documents.field(required, "php", str)
            versions = re.findall(r"(?<![\d.])(\d+)\.(\d+)", constraint)
            return min((int(major), int(minor)) for major, minor in versions)
    return OLDEST
