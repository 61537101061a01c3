"""A Compose file with one service."""

from __future__ import annotations

from queen_installer.image import dockerfile
from queen_installer.image.container import Container, flow, unexpanded

_TEMPLATE = """\
# From `queen service compose`. Run it with `docker compose --env-file /dev/null`, because
# Compose otherwise reads Laravel's .env, and prints part of any password that has a dollar sign.
services:
  {name}:
{origin}
    # If your app is in another folder of the image, print this file again with --app-dir.
    working_dir: {app}
    entrypoint: {command}
    # An init process cleans up after the processes that jobs leave behind.
    init: {platforms_init}
    user: "{user}"
    environment:
{environment}
    # The master exits with 0 after `terminate`, and must be started again then too.
    restart: unless-stopped
    # SIGTERM lets running jobs finish. The image's own stop signal may not.
    stop_signal: SIGTERM
    # The master waits up to shutdown_grace for those jobs. This timeout only has to be longer.
    stop_grace_period: {stop_timeout}s
    healthcheck:
      test: {readiness}
      interval: 10s
      timeout: 10s
      start_period: 120s
    read_only: true
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges"]
    volumes:
      # Laravel reads this file itself, so uid {user.uid} must be able to read it.
      # Compose's env_file would change some values, such as a password with a dollar sign.
      - {{type: bind, source: ./.env, target: {dotenv}, read_only: true}}
{mounts}
# These are in memory. A plain tmpfs mount would not be writable under runc before 1.1.8.
volumes:
{volumes}
"""
_IN_MEMORY = '{driver_opts: {type: tmpfs, device: tmpfs, o: "mode=1777,nosuid,nodev"}}'
_BUILD = f"""\
    build:
      context: .
      dockerfile: {dockerfile.NAME}
      args: ["QUEEN_SUPERVISOR_RELEASE_BASE_URL"]"""


def render(container: Container, *, name: str, image: str | None) -> str:
    scratch = {flow(f"{name}-scratch-{at}"): path for at, path in enumerate(container.scratch)}
    return _TEMPLATE.format(
        name=flow(name),
        origin=f"    image: {flow(image)}" if image else _BUILD,
        command=unexpanded(container.command),
        platforms_init=flow(not container.init),
        app=unexpanded(container.app_dir),
        dotenv=unexpanded(container.path(".env")),
        user=container.user,
        environment="\n".join(
            f"      {key}: {unexpanded(value)}" for key, value in container.environment.items()
        ),
        stop_timeout=container.stop_timeout,
        readiness=unexpanded(["CMD", *container.probe("--check")]),
        mounts="\n".join(
            f"      - {{type: volume, source: {volume}, target: {unexpanded(path)}, "
            "volume: {nocopy: true}}"
            for volume, path in scratch.items()
        ),
        volumes="\n".join(f"  {volume}: {_IN_MEMORY}" for volume in scratch),
    )
