"""A unit's properties under the names of its file's keys: from systemd, or from a loose file."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from queen_installer.site.managers import text, tool
from queen_installer.site.managers.systemd.syntax import Line

Properties = dict[str, str]

UNIT_SECTION = ("After", "StartLimitIntervalSec")
# systemd ignores a key in the wrong section. It takes these two in either.
_IN_BOTH = ("StartLimitInterval", "StartLimitBurst")
_OTHER_NAMES = {"TimeoutSec": "TimeoutStopSec", "StartLimitInterval": "StartLimitIntervalSec"}
COMMANDS = (
    "ExecCondition",
    "ExecStartPre",
    "ExecStartPost",
    "ExecReload",
    "ExecStop",
    "ExecStopPost",
)
FILE_LISTS = (
    "LoadCredential",
    "LoadCredentialEncrypted",
    "OpenFile",
    "BindPaths",
    "BindReadOnlyPaths",
)
_LISTS = (
    "After",
    "Environment",
    "EnvironmentFile",
    "RestartPreventExitStatus",
    *COMMANDS,
    *FILE_LISTS,
)
_ASKED = """
    Id LoadState ActiveState SubState UnitFileState NeedDaemonReload FragmentPath DropInPaths
    MainPID After WantedBy User Group WorkingDirectory ExecStart ExecStartPre Environment Type
    KillMode KillSignal SendSIGHUP TimeoutStopUSec WatchdogUSec TasksMax OOMPolicy Restart
    RestartUSec RestartPreventExitStatus StartLimitIntervalUSec StartLimitBurst StateDirectory
    StateDirectoryMode RuntimeDirectory RuntimeDirectoryMode EnvironmentFiles LogsDirectory
"""


def is_running() -> bool:
    """systemd's own test of whether it has booted this host."""
    return os.path.isdir("/run/systemd/system")


def names(listing: str, *options: str) -> list[str]:
    rows = tool.run("systemctl", listing, "--no-legend", "--plain", "--full", *options)
    return [row.split()[0] for row in rows.splitlines() if row.strip()]


def show(*units: str) -> list[Properties]:
    """Return what is in force. A key that systemd repeats gets one line for each value."""
    shown = tool.run("systemctl", "show", "-p", ",".join(_ASKED.split()), "--", *units)
    found = []
    for block in shown.split("\n\n"):
        properties: Properties = {}
        for key, value in re.findall(r"(?m)^(\w+)=(.+)", block):
            key, value = _as_in_a_file(key, value)
            properties[key] = f"{properties[key]}\n{value}" if key in properties else value
        found.append(properties)
    return found


def of_lines(name: str, lines: Iterable[Line]) -> Properties:
    specifiers = {"%%": "%", "%S": "/var/lib", "%t": "/run", "%N": name}
    if instance := name.partition("@")[2]:
        specifiers["%i"] = instance
    values: dict[str, list[str]] = {}
    for section, key, value in lines:
        home = "[Unit]" if key in UNIT_SECTION else "[Service]"
        if section == home or (section == "[Unit]" and key in _IN_BOTH):
            earlier = values.setdefault(_OTHER_NAMES.get(key, key), [])
            if not (value and key in _LISTS):  # An empty value resets any key.
                earlier.clear()
            earlier += [text.expand(value, "%.", specifiers)] if value else []
    return {key: "\n".join(parts) for key, parts in values.items() if parts}


def _as_in_a_file(key: str, value: str) -> tuple[str, str]:
    if key.startswith("Exec") and (found := re.search(r"argv\[\]=(.*) ; ignore_errors=", value)):
        return key, found[1]
    if key == "EnvironmentFiles":
        path, _, flag = value.rpartition(" (ignore_errors=")
        return "EnvironmentFile", f"-{path}" if flag == "yes)" else path
    return key.replace("USec", "Sec"), value
