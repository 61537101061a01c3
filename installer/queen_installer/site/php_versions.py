"""The versions of PHP that a host has. A site may deploy with another than the default."""

from __future__ import annotations

import glob
import os
import re

from queen_installer.site.managers.tool import SERVICE_PATH

# Remi's, Plesk's and cPanel's.
_ELSEWHERE = (
    "/opt/*/php*/root/usr/bin/php",
    "/opt/plesk/php/*/bin/php",
    "/opt/cpanel/ea-php*/root/usr/bin/php",
)


def installed_versions(search_path: str) -> list[str]:
    """Return one path for each. None of them is run."""
    folders = [folder for folder in f"{search_path}:{SERVICE_PATH}".split(":") if folder[:1] == "/"]
    named = (path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/php*"))
    paths = [path for path in named if re.fullmatch(r"php(\d\.?\d+)?", os.path.basename(path))]
    paths += [path for pattern in _ELSEWHERE for path in glob.glob(pattern)]
    return sorted({os.path.realpath(path) for path in paths if os.path.isfile(path)})
