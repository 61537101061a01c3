"""Which of root's variables pass the gate."""

import os

from queen_app.app import LAYOUT_VARIABLES
from queen_installer.gate.drop import ROOTS_FOLDERS, withheld

# docs/reference.md lists these. An app's files can refer to any variable, and so read it.
_OBEYED = {
    *LAYOUT_VARIABLES,
    *(case(f"{name}_proxy") for name in ("https", "all", "no") for case in (str.lower, str.upper)),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NETRC", "NO_COLOR", "TERM", "PATH", "PWD", "SUDO_UID"),
    *("APP_CONFIG_CACHE", "GIT_INDEX_FILE"),
}


def keep_only_our_variables() -> None:
    for name in set(os.environ) - _OBEYED - set(ROOTS_FOLDERS):
        if not name.startswith("QUEEN_SUPERVISOR_"):
            withheld.add(name)
            del os.environ[name]
