"""Which of a unit's keys the jobs of a temporary master, outside the unit, can do without."""

from __future__ import annotations

import re

from queen_installer.site.managers.systemd.preparation import is_our_preparation
from queen_installer.site.managers.systemd.syntax import Line

_HARMLESS = re.compile(
    # A temporary master copies these from the running one.
    r"User|WorkingDirectory|Environment(File)?|UnsetEnvironment|UMask|ExecStart|IgnoreSIGPIPE"
    # Logging, and folders that stay.
    r"|Standard(Output|Error)|Syslog\w+|Log[A-Z]\w+|(State|Logs|Cache)Directory(Mode)?"
    r"|RuntimeDirectory(Mode|Preserve)"
    # Starts, restarts and stops.
    r"|Type|Restart\w*|StartLimit\w+|SuccessExitStatus|Timeout\w+|Kill(Mode|Signal)|SendSIG\w+"
    r"|ExecReload|RuntimeMaxSec"
    # Resource limits.
    r"|Limit[A-Z]+|Nice|OOM\w+|ManagedOOM\w+|Tasks\w+|(Startup)?(CPU|IO)\w+|AllowedCPUs"
    r"|Memory(Accounting|Min|Low|High|Max|Limit|SwapMax|ZSwapMax)"
)


def lost(lines: list[Line]) -> list[str]:
    """Name each key that is not known to be harmless. Other sections only order the unit."""
    service = [line for line in lines if line.section == "[Service]"]
    last = {line.key: line.value for line in service}
    starts = [line.value for line in service if line.key == "ExecStart"]
    # Otherwise systemd deletes it at the restart, with the temporary master's files.
    is_kept = last.get("RuntimeDirectoryPreserve", "no") not in ("", "no", "false", "off", "0")
    unknown = (
        line.key
        for line in service
        if not _HARMLESS.fullmatch(line.key)
        and not (line.key == "ExecStartPre" and is_our_preparation(line.value, starts))
        and not (line.key == "RuntimeDirectory" and is_kept)
    )
    return [f"{key}=" for key in dict.fromkeys(unknown)]
