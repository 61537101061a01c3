"""Write a unit. Of the one that it replaces, every line that is not ours to manage is kept."""

from __future__ import annotations

import os
import re

from queen_installer.site.managers.interface import MASK, Plan
from queen_installer.site.managers.systemd import sandbox, shutdown, syntax
from queen_installer.site.managers.systemd.preparation import MAKE_AS_USER, is_our_preparation
from queen_installer.site.managers.systemd.syntax import Line, command
from queen_installer.site.managers.systemd.unit import MANAGED_FOLDERS

Sections = dict[str, list[str]]

# Keys that we do not write, and that would undo one that we do.
_UNDOING = re.compile(r"Restart\w+|StartLimit\w+|KillSignal|SendSIGHUP|WatchdogSec|TimeoutSec")
_LISTS_OF_NAMES = ("After", "Wants", "WantedBy", *MANAGED_FOLDERS.values())


def render(plan: Plan, existing: list[Line]) -> str:
    has_sandbox = sandbox.is_ours(existing)
    is_hardened = has_sandbox if plan.hardened is None else plan.hardened
    sections, box = _ours(plan, existing), []
    if is_hardened:
        folders = plan.writable or (sandbox.writable_in(existing) if has_sandbox else [])
        box = ["", *sandbox.lines(plan, [_state_access(plan), *folders])]
    if has_sandbox:
        existing = [line for line in existing if not sandbox.is_our_line(line, box)]
    elif plan.hardened is not None:  # Either option replaces a sandbox that was written by hand.
        existing = [line for line in existing if line.key not in sandbox.KEYS]
    kept = _kept(existing, sections)
    sections["[Service]"] += box
    for section, lines in kept.items():
        sections[section] = [
            *sections.get(section, []),
            "# Kept from the unit that was here.",
            *(
                f"{line.partition('=')[0]}={MASK}" if plan.hides_kept_lines else line
                for line in lines
            ),
        ]
    body = "\n\n".join("\n".join([section, *lines]) for section, lines in sections.items())
    return f"# From `queen service systemd`.\n{body}\n"


def _root_makes_state(plan: Plan) -> list[str]:
    """Return the lines by which systemd does, if it may.

    Never by `ExecStartPre=+`, which would run as root with the variables of any EnvironmentFile.
    """
    for prefix, key in MANAGED_FOLDERS.items() if plan.root_may_make_state else ():
        name = plan.state_dir.removeprefix(prefix)
        if name != plan.state_dir and re.fullmatch(r"[\w./-]+", name, re.ASCII):
            # The last status is how a deploy sees the stop.
            preserve = ["RuntimeDirectoryPreserve=yes"] if prefix == "/run/" else []
            return [f"{key}={name}", f"{key}Mode=0700", *preserve]
    return []


def _ours(plan: Plan, existing: list[Line]) -> Sections:
    launcher = [plan.python, "-IS", plan.launcher] if plan.python else [plan.launcher]
    unit = [
        f"Description=Queen supervisor ({plan.name})",
        "# At a shutdown, jobs finish before a database that they use stops.",
        f"Wants=network-online.target {shutdown.companion_of(plan.name)}",
        f"After=network-online.target {' '.join(shutdown.STORES)}",
        "StartLimitIntervalSec=0",
    ]
    service = [
        "Type=exec",
        f"User={plan.user}",
        f"WorkingDirectory={syntax.bare_path(plan.app)}",
        *(f"Environment={word}" for word in _environment(plan, existing)),
        *(_root_makes_state(plan) or [f"ExecStartPre={command([*MAKE_AS_USER, plan.state_dir])}"]),
        "# Makes `systemctl start` fail if the engine was tampered with.",
        f"ExecStartPre={command([*launcher, '--version'])}",
        f"ExecStart={command([*launcher, *plan.arguments])}",
        f"SyslogIdentifier={plan.name}",
        "",
        "# The master exits with 0 after `terminate`, and must come back then too.",
        "Restart=always",
        "RestartSec=500ms",
        "# SIGTERM goes to the master alone, which lets jobs finish.",
        "KillMode=mixed",
        f"TimeoutStopSec={plan.stop_deadline}",
        "# One job that runs out of memory must not stop the others.",
        "OOMPolicy=continue",
        "# As in a shell. The master keeps to its own process_limit.",
        "TasksMax=infinity",
        "IgnoreSIGPIPE=no",
    ]
    return {"[Unit]": unit, "[Service]": service, "[Install]": [f"WantedBy={shutdown.LAST_TARGET}"]}


def _environment(plan: Plan, existing: list[Line]) -> list[str]:
    words: dict[str, str | None] = {}
    for line in (line for line in existing if line[:2] == ("[Service]", "Environment")):
        found = {syntax.unquoted(w).partition("=")[0]: w for w in syntax.raw_words(line.value)}
        words = words | found if found else {}
    if plan.is_masked:
        words = {name: f"{name}={MASK}" for name in words}
    for name, value in plan.variables.items():
        words[name] = value and syntax.word(f"{name}={value}")
    return [word for _, word in sorted(words.items()) if word]


def _kept(existing: list[Line], ours: Sections) -> Sections:
    pairs = (line.partition("=") for lines in ours.values() for line in lines)
    written = {key: value.split() for key, _, value in pairs}
    starts = [line.value for line in existing if line.key == "ExecStart"]
    kept: Sections = {}
    for section, key, value in existing:
        if section not in ours:
            is_kept = bool(section)
        elif key in _LISTS_OF_NAMES:
            known = (*written.get(key, ()), *[shutdown.LAST_TARGET] * (key == "After"))
            names = [name for name in value.split() if name not in known]
            if key in MANAGED_FOLDERS.values():  # systemd would give an earlier one to a new user.
                names = [name for name in names if not name.startswith("queen-")]
            is_kept = bool(value := " ".join(names))
        elif key == "ExecStartPre":
            is_kept = not is_our_preparation(value, starts)
        else:
            is_kept = not (key in written or key == "Environment" or _UNDOING.fullmatch(key))
        if is_kept:
            kept.setdefault(section, []).append(f"{key}={value}")
    return kept


def _state_access(plan: Plan) -> str:
    """A job's own choice of place must not open up the folder above it."""
    is_chosen_here = plan.state_dir in plan.variables.values()
    is_to_be_made = not _root_makes_state(plan) and not os.path.isdir(plan.state_dir)
    return os.path.dirname(plan.state_dir) if is_chosen_here and is_to_be_made else plan.state_dir
