"""Run every check, as the service would see the host."""

from __future__ import annotations

import shlex

from queen_installer.doctor import (
    configuration,
    definition,
    installation,
    launchers,
    php,
    running,
)
from queen_installer.doctor.findings import Findings
from queen_installer.doctor.subject import Request, Subject, find_subject


def examine(request: Request) -> Findings:
    findings = Findings()
    with findings.checking("app"):
        _examine(findings, request, find_subject(findings, request))
    return findings


def _examine(findings: Findings, request: Request, subject: Subject) -> None:
    _check_access(findings, request, subject)
    installation.check_version(findings, subject.settings)
    installation.check_lock(findings, subject.settings)
    installation.check_engine(findings, subject)
    launchers.check(findings, subject)
    php.check(findings, subject)
    told = configuration.ask(findings, subject, request.config)
    configuration.check_state(findings, subject, told)
    timing = configuration.check_timing(findings, subject, told, request.shutdown_grace)
    for unit in subject.units:
        definition.check(findings, unit, timing, request.shutdown_grace)
        definition.check_on_this_host(findings, unit, subject)
    running.check(findings, subject, told)
    launchers.check_other_releases(findings, subject)


def _check_access(findings: Findings, request: Request, subject: Subject) -> None:
    name, app = subject.user.name, subject.settings.app.path
    if subject.can_act:
        findings.app = app
        findings.ok("user", f"looking at {app} as {name}")
        return
    message = f"the workers run as {name}, and only that user or root can check what they see"
    sudo = ["sudo", "-u", f"#{name}" if name.isdigit() else name, *request.command]
    fix = f"Run `{shlex.join(sudo)}`."
    if subject.is_installed:  # The service could be down, so this must not pass.
        findings.problem("user", "state.denied", message, fix)
    else:
        findings.not_proved("user", message, fix)
