"""A Compose file with one service."""

from __future__ import annotations

from queen_installer.image import dockerfile
from queen_installer.image.container import STATE_VARIABLE, Container, flow, unexpanded

_TEMPLATE = """\
# From `queen service compose`. Commit this file, edit it as you need, and include it in your
# compose.yaml. Compose reads Laravel's .env too, and prints part of any value with a dollar sign
# unless that value is in single quotes.
services:
  {name}:
{origin}
    # If your app is in another folder of the image, change this path throughout the file.
    working_dir: {app}
    # This replaces the image's entrypoint, as many start a web server or need root.
    # To keep one that ends by running its arguments with `exec`, rename this key to `command`.
    entrypoint: {command}
    # An init process cleans up after the processes that jobs leave behind.
    init: {platforms_init}
    # Use the uid that runs the web's PHP. www-data is 33 on Debian, and 82 on Alpine.
    user: "{user}"
    environment:
      {state_variable}: {state_dir}
    # The master exits with 0 after `terminate`, and must be started again then too.
    restart: unless-stopped
    # SIGTERM lets running jobs finish. The image's own stop signal may not.
    stop_signal: SIGTERM
    # The master waits up to shutdown_grace for those jobs. This timeout only has to be longer.
    stop_grace_period: {stop_timeout}s
    cap_drop: ["ALL"]
    security_opt: ["no-new-privileges"]
    volumes:
      # Laravel reads this file itself, so the user above must be able to read it.
      # Compose's env_file would change some values, such as a password with a dollar sign.
      - {{type: bind, source: ./.env, target: {dotenv}, read_only: true}}
      # The files that jobs write are lost with this container, and the web cannot read them.
      # To keep and share them, mount the volume that the web has for its storage:
      # - {{type: volume, source: storage, target: {storage}}}
    # The container is healthy when the workers are ready and their user can write storage.
    healthcheck:
      interval: 10s
      timeout: 10s
      start_period: 120s
      test:
        - CMD
{readiness}
"""
_BUILD = f"""\
    build:
      context: .
      target: {dockerfile.STAGE}
      args: ["QUEEN_SUPERVISOR_RELEASE_BASE_URL"]"""


def render(container: Container, *, name: str, image: str | None) -> str:
    return _TEMPLATE.format(
        name=flow(name),
        origin=f"    image: {flow(image)}" if image else _BUILD,
        command=unexpanded(container.command),
        platforms_init=flow(not container.init),
        app=unexpanded(container.app_dir),
        dotenv=unexpanded(container.path(".env")),
        storage=unexpanded(container.path("storage")),
        user=container.user,
        state_variable=STATE_VARIABLE,
        state_dir=unexpanded(container.state_dir),
        stop_timeout=container.stop_timeout,
        readiness=container.readiness(indent=8),
    )
