"""A Kubernetes Deployment that meets the Pod Security level `restricted`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from queen_installer.image.container import STATE_DIR, Container, flow, unexpanded
from queen_manifests.errors import quoted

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
      # The master ends its own drain after shutdown_grace. This only has to be longer.
      terminationGracePeriodSeconds: {deadline}
      automountServiceAccountToken: false
      # A Service named redis would otherwise set REDIS_PORT to a URL, which Laravel reads.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: {account.uid}
        runAsGroup: {account.gid}
        seccompProfile:
          type: RuntimeDefault
{init_containers}\
      containers:
        - name: supervisor
          image: {image}
          workingDir: {app}
          # The init reaps orphans, and passes SIGTERM to the master alone.
          command: {command}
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
            # A master that hangs will not end its drain, so do not wait the whole time for it.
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
        deadline=container.stop_deadline,
        drain=container.drain_seconds,
        account=container.account,
        init_containers=init_containers,
        image=image,
        app=flow(container.app),
        command=unexpanded(container.command),
        env_from=flow(deployment.env_from),
        environment="\n".join(f"            - {unexpanded(entry)}" for entry in variables),
        resources=resources,
        confined=_CONFINED,
        liveness=unexpanded(container.probe("--check-liveness")),
        readiness=unexpanded(container.probe("--check")),
        mounts="\n".join(f"            - {flow(mount)}" for mount in mounts),
        volumes="\n".join(f"        - {{name: {m['name']}, emptyDir: {{}}}}" for m in mounts),
    )


def env_source(text: str) -> dict[str, object]:
    """Take `secret/NAME` or `configmap/NAME`, as `kubectl set env --from` does."""
    match = re.fullmatch(r"(secret|configmap)/([a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?)", text)
    if not match:
        raise ValueError(f"{quoted(text)} is not secret/NAME or configmap/NAME")
    return {"secretRef" if match[1] == "secret" else "configMapRef": {"name": match[2]}}


def quantities(text: str) -> dict[str, str]:
    """Take `cpu=500m,memory=1Gi`, as `kubectl set resources` does."""
    found: dict[str, str] = {}
    for entry in text.split(","):
        name, _, amount = entry.strip().partition("=")
        # Kubernetes would take memory=512m, and mean half a byte by it.
        unit = "m" if name == "cpu" else "[kMGT]|[KMGT]i"
        is_known = name in ("cpu", "memory", "ephemeral-storage") and name not in found
        if not is_known or not re.fullmatch(rf"[0-9]{{1,15}}(\.[0-9]{{1,3}})?({unit})?", amount):
            raise ValueError(
                f"{quoted(entry)} does not fit the form cpu=500m,memory=512Mi,ephemeral-storage=1Gi"
            )
        found[name] = amount
    return found
