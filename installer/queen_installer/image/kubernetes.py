"""A Kubernetes Deployment that meets the Pod Security level `restricted`."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from queen_installer.image.container import STATE_DIR, STATE_VARIABLE, Container, flow, unexpanded

_TEMPLATE = """\
# From `queen service kubernetes`
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: {replicas}
  strategy:
    # Two masters on the same queues double the workers, unless they coordinate.
    type: {strategy}
  selector:
    matchLabels:
      app.kubernetes.io/name: {name}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {name}
    spec:
      # The master waits up to shutdown_grace for running jobs. This only has to be longer.
      terminationGracePeriodSeconds: {stop_timeout}
      # If true, the pod's own init cleans up after the processes that jobs leave behind.
      shareProcessNamespace: {platforms_init}
      automountServiceAccountToken: false
      # A Service named redis would otherwise set REDIS_PORT to a URL, which Laravel reads.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: {user.uid}
        runAsGroup: {user.gid}
        seccompProfile:
          type: RuntimeDefault
{init_containers}\
      containers:
        - name: supervisor
          image: {image}
          # If your app is in another folder of the image, print this file again with --app-dir.
          workingDir: {app}
          command: {command}
          lifecycle:
            # Lets running jobs finish. The image's own stop signal, such as SIGQUIT, may not.
            preStop:
              exec:
                command:
                  - {php}
                  - -r
                  - |
{drain_script}
          envFrom: {env_from}
          env:
{environment}
          resources: {resources}
{confined}
          startupProbe:
            exec:
              command: {liveness}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 24
            terminationGracePeriodSeconds: {drain}
          livenessProbe:
            exec:
              command: {liveness}
            periodSeconds: 15
            timeoutSeconds: 10
            # A master that hangs will never exit by itself, so it gets a shorter timeout.
            terminationGracePeriodSeconds: {drain}
          readinessProbe:
            exec:
              command: {readiness}
            periodSeconds: 10
            timeoutSeconds: 10
          volumeMounts:
{mounts}
      volumes:
{volumes}
"""
_CONFINED = """\
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: ["ALL"]"""
_STATE_VOLUME = """\
      initContainers:
        # An emptyDir is world-writable, so the engine gets a private folder inside one.
        - name: state-directory
          image: {image}
          command: ["mkdir", "-p", "-m", "u=rwx,go=,g-s", "/volume/private"]
          resources: {resources}
{confined}
          volumeMounts:
            - {{name: state, mountPath: /volume}}
"""
# It has no dollar sign, so that it survives envsubst. PID 1 is the pod's init, and stopping that
# would kill every job.
_DRAIN = f"""\
define('LOCK', getenv('{STATE_VARIABLE}') . '/supervisor.lock');
define('MASTER', json_decode(file_get_contents(LOCK))->pid);
if (MASTER <= 1 || !posix_kill(MASTER, SIGTERM)) exit(1);
while (posix_kill(MASTER, 0)) usleep(100000);"""


class Deployment(NamedTuple):
    name: str
    image: str
    replicas: int
    is_coordinated: bool
    env_from: Sequence[Mapping[str, object]]
    resources: Mapping[str, Mapping[str, str]]


def render(container: Container, deployment: Deployment) -> str:
    image, resources = flow(deployment.image), flow(deployment.resources)
    mounts = [
        {"name": f"scratch-{index}", "mountPath": path}
        for index, path in enumerate(container.scratch)
    ]
    init_containers = ""
    if container.state_dir != STATE_DIR:
        mounts.append({"name": "state", "mountPath": container.state_dir, "subPath": "private"})
        init_containers = _STATE_VOLUME.format(image=image, resources=resources, confined=_CONFINED)
    environment = container.environment
    if deployment.is_coordinated:
        environment["QUEEN_SUPERVISOR_COORDINATION"] = "true"
    variables = [{"name": name, "value": value} for name, value in environment.items()]
    return _TEMPLATE.format(
        name=flow(deployment.name),
        replicas=deployment.replicas,
        strategy="RollingUpdate" if deployment.is_coordinated else "Recreate",
        stop_timeout=container.stop_timeout,
        platforms_init=flow(not container.init),
        drain=container.drain_seconds,
        user=container.user,
        init_containers=init_containers,
        image=image,
        app=flow(container.app_dir),
        command=unexpanded(container.command),
        php=flow(container.php),  # Kubernetes expands nothing in a hook.
        drain_script=textwrap.indent(_DRAIN, " " * 20),
        env_from=flow(deployment.env_from),
        environment="\n".join(f"            - {unexpanded(entry)}" for entry in variables),
        resources=resources,
        confined=_CONFINED,
        liveness=unexpanded(container.probe("--check-liveness")),
        readiness=unexpanded(container.probe("--check")),
        mounts="\n".join(f"            - {flow(mount)}" for mount in mounts),
        volumes="\n".join(f"        - {{name: {m['name']}, emptyDir: {{}}}}" for m in mounts),
    )
