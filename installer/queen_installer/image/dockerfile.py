"""Two Dockerfile stages that add the engine to the app's stage or image, and copy none of the app.

The same image may serve the web, so its user, entrypoint and stop signal are left as they are.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress

from queen_host.files import open_regular
from queen_installer.image.container import EXPORT, LAUNCHER, STATE_DIR, STATE_VARIABLE, flow
from queen_installer.image.values import PLACEHOLDER
from queen_installer.system import templates
from queen_manifests import limits
from queen_manifests.errors import SettingsError

STAGE = "queen-workers"
BASE = "app"
PYTHON = "python:3.13-slim"


def render(base: str) -> str:
    # The file that this is appended to may not end with a line break.
    return "\n" + templates.read(templates.DOCKERFILE).format(
        # FROM sees only the arguments that are declared above every stage.
        base_arguments="".join(
            f"ARG {found[0].strip('${}')}\n" for found in PLACEHOLDER.finditer(base)
        ),
        python=PYTHON,
        base=base,
        stage=STAGE,
        export=EXPORT,
        state=f"{STATE_VARIABLE}={STATE_DIR}",
        try_it=flow([LAUNCHER, "--version"]),
    )


def require_base_stage(output: int) -> None:
    """Refuse to append to a Dockerfile with no such stage, or any image so named would do."""
    with suppress(OSError), open_regular("Dockerfile") as file:
        is_appended_to = os.path.samestat(os.fstat(output), os.fstat(file.fileno()))
        if is_appended_to and not re.search(rb"(?im)\sAS\s+app\s*$", file.read(limits.MIB)):
            raise SettingsError(
                "settings.invalid",
                f"Dockerfile has no stage named {BASE}, so nothing was added to it",
                f"End its last FROM line with `AS {BASE}`, or name your stage with --base.",
            )
