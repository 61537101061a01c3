"""Two Dockerfile stages that add the engine to the app's stage or image, and copy none of the app.

The same image may serve the web, so its user, entrypoint and stop signal are left as they are.
"""

from __future__ import annotations

from importlib import resources

from queen_installer.image.container import EXPORT, LAUNCHER, STATE_DIR, STATE_VARIABLE, flow
from queen_installer.image.values import PLACEHOLDER

STAGE = "queen-workers"
BASE = "app"
PYTHON = "python:3.13-slim"


def render(base: str) -> str:
    template = resources.files("queen_installer.image").joinpath("Dockerfile.template")
    # The file that this is appended to may not end with a line break.
    return "\n" + template.read_text("ascii").format(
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
