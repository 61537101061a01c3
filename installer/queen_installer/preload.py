"""Read, while still root, what a command needs after the gate and only root may be able to read."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module

from queen_app.settings import Settings
from queen_installer.system import inputs
from queen_installer.system.origin import BIN_QUEEN
from queen_installer.system.paths import trail
from queen_manifests import limits
from queen_manifests.errors import QueenError

_PACKAGES = ("queen_app", "queen_installer", "queen_launcher")
# What Python and our libraries import only once they need it.
_LATE = (
    *("_strptime", "ctypes", "encodings.ascii", "encodings.cp437", "encodings.idna", "grp"),
    *("encodings.latin_1", "encodings.utf_8_sig", "encodings.utf_16", "encodings.utf_16_be"),
    *("encodings.utf_16_le", "encodings.utf_32", "gzip", "httpcore", "platformdirs", "pwd"),
    *("click._termui_impl", "click._textwrap", "shutil", "traceback", "unicodedata"),
    "cryptography.hazmat.backends.openssl.backend",
)


def code(_: Settings) -> None:
    """Load all of this program if other users cannot read it, as under /root."""
    places = [os.__file__, *([] if BIN_QUEEN else [__file__, str(sys.modules["click"].__file__)])]
    if all(trail(file).is_public for file in places):
        return
    import pkgutil

    names = [*_LATE]
    for package in _PACKAGES:
        modules = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        names += [each.name for each in modules if not each.name.endswith("__main__")]
    for name in names:
        with suppress(ImportError):  # bin/queen has no verifier.
            import_module(name)
    from queen_installer.system import templates
    from queen_installer.trust_root import store

    for name in templates.ALL:
        templates.read(name)
    with suppress(ImportError, QueenError):  # The command says so, if it needs these.
        store.shipped_files()


def code_and_trust(caller: Settings) -> None:
    """Also hold each key, trust root, certificate and netrc of the caller's."""
    from queen_installer.supply import config
    from queen_installer.trust_root import store

    code(caller)
    named = (caller.given(setting) for setting in config.FILES)
    paths = [given.path for given in named if given] + [inputs.CALLERS_NETRC]
    for path in (
        *paths,
        *(caller.environ.get(name, "").strip() for name in ("NETRC", "SSL_CERT_FILE")),
    ):
        inputs.hold(path, limits.TRUST_ROOT)
    with suppress(QueenError):  # The command says so, if it needs that file.
        tuf_root = caller.given(config.TUF_ROOT)
        store.hold(inputs.read_named_file(tuf_root, limits.TRUST_ROOT) if tuf_root else None)


def code_trust_and_bin_queen(caller: Settings) -> None:
    """Also hold what goes into bin/queen, for `lock --check` to compare the app's with."""
    from queen_installer.bin_queen import archive

    code_and_trust(caller)
    with suppress(QueenError):  # The command says so, if it needs these.
        archive.members()
