"""A Kubernetes Deployment that meets the Pod Security level `restricted`."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from queen_installer.image.container import STATE_DIR, STATE_VARIABLE, Container, flow, unexpanded

_TEMPLATE = """\
# From `queen service kubernetes`. Commit this file, and edit it as you need.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
{replicas}\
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
        # Use the uid that runs the web's PHP. www-data is 33 on Debian, and 82 on Alpine.
        runAsUser: {user.uid}
        runAsGroup: {user.gid}
        seccompProfile:
          type: RuntimeDefault
{init_containers}\
      containers:
        - name: supervisor
          image: {image}
          # If your app is in another folder of the image, change this path throughout the file.
          workingDir: {app}
          # This replaces the image's entrypoint, as many start a web server or need root.
          # To keep one that ends by running its arguments with `exec`, rename this key to `args`.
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
          # The pod is ready when the workers are, and their user can write storage.
          readinessProbe:
            periodSeconds: 10
            timeoutSeconds: 10
            exec:
              command:
{readiness}
          # The files that jobs write are lost whenever this container restarts, and the web cannot
          # read them. To keep and share them, mount the claim that the web has for its storage.
          # Pods on several nodes need one that is ReadWriteMany.
          {mounts}
          #   - {{name: storage, mountPath: {storage}}}
      {volumes}
      #   - {{name: storage, persistentVolumeClaim: {{claimName: storage}}}}
"""
_CONFINED = """\
          securityContext:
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
    replicas: int | None  # None leaves the number to an autoscaler.
    is_coordinated: bool
    env_from: Sequence[Mapping[str, object]]
    resources: Mapping[str, Mapping[str, str]]


def render(container: Container, deployment: Deployment) -> str:
    image, resources = flow(deployment.image), flow(deployment.resources)
    init_containers, mounts, volumes = "", "# volumeMounts:", "# volumes:"
    if container.state_dir != STATE_DIR:
        init_containers = _STATE_VOLUME.format(image=image, resources=resources, confined=_CONFINED)
        mount = {"name": "state", "mountPath": container.state_dir, "subPath": "private"}
        mounts = f"volumeMounts:\n            - {flow(mount)}"
        volumes = "volumes:\n        - {name: state, emptyDir: {}}"
    environment = {STATE_VARIABLE: container.state_dir}
    if deployment.is_coordinated:
        environment["QUEEN_SUPERVISOR_COORDINATION"] = "true"
    variables = [{"name": name, "value": value} for name, value in environment.items()]
    return _TEMPLATE.format(
        name=flow(deployment.name),
        replicas="" if deployment.replicas is None else f"  replicas: {deployment.replicas}\n",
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
        liveness=unexpanded(container.liveness),
        readiness=container.readiness(indent=16),
        storage=flow(container.path("storage")),
        mounts=mounts,
        volumes=volumes,
    )
