"""A Dockerfile. Python and Composer stay in stages that the final image only copies from."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Mapping
from importlib import resources

from queen_installer.image.container import EXPORT, LARAVEL_WRITES, Container, flow
from queen_manifests.errors import quoted

NAME = "Dockerfile.queen"
BASE = "php:8.4-cli"
DIST = "docker/queen"
PYTHON = "python:3.13-slim"


def render(container: Container, *, base: str, dist: str, trust: Mapping[str, str]) -> str:
    """`trust` holds the options that name the signer or the pin, with their values."""
    template = resources.files("queen_installer.image").joinpath("Dockerfile.template")
    return template.read_text("ascii").format(
        name=NAME,
        python=PYTHON,
        base=base,
        dist=dist,
        export=EXPORT,
        trust="".join(f" {option} {shlex.quote(value)}" for option, value in trust.items()),
        leftovers=" ".join(LARAVEL_WRITES),
        init=container.init,
        make_scratch=flow(["install", "-d", "-m", "1777", *container.scratch]),
        environment="\n".join(f"ENV {name}={text}" for name, text in container.environment.items()),
        account=container.account,
        prove=flow([container.launcher, "--version"]),
        readiness=flow(container.probe("--check")),
        command=flow(container.command),
    )


def path_in_app(value: str) -> str:
    """A build sees only the app's folder, and `COPY` would expand `$`, `*` and quotes."""
    path = posixpath.normpath(value)
    if not re.fullmatch(r"(?!\.\.?(/|$))[\w.][\w./-]{0,255}", path, re.ASCII):
        raise ValueError(
            f"{quoted(value)} is not a relative path inside the app, of letters, digits and ._-/"
        )
    return path
