"""A Kubernetes Deployment."""

from __future__ import annotations

import json

from queen_app.given import Given
from queen_app.settings import (
    STATE_DIR,
)
from queen_installer.service.plan import Plan, require_text
from queen_installer.users import User

# Not under storage/: the engine refuses a group-writable ancestor, which many images have there.
_IN_IMAGE = "/run/queen-supervisor"
_LARAVEL_WRITES = ("logs", "framework/cache", "framework/views")

_TEMPLATE = """\
# From `queen service kubernetes`
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: {name}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {name}
    spec:
      # The master drains its workers for up to {grace} s.
      terminationGracePeriodSeconds: {deadline}
      securityContext:
        runAsNonRoot: {non_root}
        runAsUser: {uid}
        runAsGroup: {gid}
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # An emptyDir is world-writable, so the engine gets a private folder inside one.
        - name: state-directory
          image: {image}
          command: ["mkdir", "-p", "-m", "u=rwx,go=,g-s", "/volume/private"]
          securityContext: {confined}
          volumeMounts:
            - name: state
              mountPath: /volume
      containers:
        - name: supervisor
          image: {image}
          workingDir: {app}
          # The init reaps orphans, and passes SIGTERM to the master alone.
          command: {command}
          env:
{environment}
          securityContext: {confined}
          startupProbe:
            exec:
              command: {liveness}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 60
          livenessProbe:
            exec:
              command: {liveness}
            periodSeconds: 15
            timeoutSeconds: 10
          readinessProbe:
            exec:
              command: {readiness}
            periodSeconds: 10
            timeoutSeconds: 10
          volumeMounts:
            - name: state
              mountPath: {state_dir}
              subPath: private
{mounts}
      volumes:
        - name: state
          emptyDir: {{}}
{volumes}"""
_CONFINED = """
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: ["ALL"]"""


def render(
    plan: Plan, writable: list[str], *, image: str, init: str, queen: str, own_state: bool
) -> str:
    """With `own_state`, the app has chosen a state directory, and it is mounted there."""
    require_text(image, init, queen)
    user = Given(plan.user, "--user").parsed(User.parse)
    state_dir = plan.state_dir if own_state else _IN_IMAGE
    environment = plan.environment | {STATE_DIR.variable: state_dir}
    probe = [queen, "supervisor", "status"]
    # Not storage/ as a whole, which would hide the installed engine.
    folders = ["/tmp", *(f"{plan.storage}/{name}" for name in _LARAVEL_WRITES), *writable]
    for folder in writable:
        for kept in (plan.install_path, state_dir):
            if f"{kept}/".startswith(f"{folder}/"):
                reason = f"an empty volume at {folder} would hide {kept}"
                raise Given(folder, "--writable").invalid(reason, "Name a folder beside it.")
    scratch = {f"scratch-{index}": path for index, path in enumerate(dict.fromkeys(folders))}
    return _TEMPLATE.replace(" {confined}", _CONFINED).format(
        name=_yaml(plan.name),
        grace=plan.grace,
        deadline=plan.stop_deadline,
        non_root=_yaml(user.uid != 0),
        uid=user.uid,
        gid=user.gid,
        image=_yaml(image),
        app=_yaml(plan.app),
        command=_command([init, "--", *plan.command]),
        environment="\n".join(
            f"            - name: {name}\n              value: {_yaml(_literal(value))}"
            for name, value in environment.items()
        ),
        liveness=_command([*probe, "--check-liveness"]),
        readiness=_command([*probe, "--check"]),
        state_dir=_yaml(state_dir),
        mounts="\n".join(
            f"            - name: {name}\n              mountPath: {_yaml(path)}"
            for name, path in scratch.items()
        ),
        volumes="\n".join(f"        - name: {name}\n          emptyDir: {{}}" for name in scratch),
    )


def _command(words: list[str]) -> str:
    return _yaml([_literal(word) for word in words])


def _literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`."""
    return text.replace("$", "$$")


def _yaml(value: object) -> str:
    """JSON is YAML, except for the surrogate pairs that ensure_ascii would write."""
    return json.dumps(value, ensure_ascii=False)
