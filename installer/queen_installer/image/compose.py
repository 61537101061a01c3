"""A Compose file with one service."""

from __future__ import annotations

from queen_installer.image import dockerfile
from queen_installer.image.container import Container, flow, unexpanded

_TEMPLATE = """\
# From `queen service compose`
services:
  {name}:
{origin}
    # The init reaps orphans, and passes SIGTERM to the master alone.
    entrypoint: {command}
    working_dir: {app}
    user: "{account}"
    env_file: [".env"]
    environment:
{environment}
    # The master exits with 0 after `terminate`, and must be started again then too.
    restart: unless-stopped
    stop_signal: SIGTERM
    # The master ends its own drain after shutdown_grace. This only has to be longer.
    stop_grace_period: {deadline}s
    healthcheck:
      test: {readiness}
      timeout: 10s
      start_period: 120s
    read_only: true
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges"]
    volumes:
{volumes}
"""
_BUILD = f"""\
    build:
      context: .
      dockerfile: {dockerfile.NAME}
      args: ["QUEEN_SUPERVISOR_RELEASE_BASE_URL"]"""


def render(container: Container, *, name: str, image: str | None) -> str:
    return _TEMPLATE.format(
        name=flow(name),
        origin=f"    image: {flow(image)}" if image else _BUILD,
        command=unexpanded(container.command),
        app=unexpanded(container.app),
        account=container.account,
        environment="\n".join(
            f"      {key}: {unexpanded(value)}" for key, value in container.environment.items()
        ),
        deadline=container.stop_deadline,
        readiness=unexpanded(["CMD", *container.probe("--check")]),
        volumes="\n".join(
            f"      - {{type: tmpfs, target: {unexpanded(path)}, tmpfs: {{mode: 01777}}}}"
            for path in container.scratch
        ),
    )
