"""The values that a user may put in a Dockerfile, a Compose file or a Deployment."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from queen_manifests.errors import quoted

# A pipeline often prints the file once, and fills these in later with envsubst or Compose.
PLACEHOLDER = re.compile(r"\$\{[A-Za-z_]\w*\}|\$[A-Za-z_]\w*", re.ASCII)


class UidGid(NamedTuple):
    uid: int
    gid: int

    @classmethod
    def parse(cls, text: str) -> UidGid:
        """A name would have to be looked up on this host, where it may mean another number."""
        match = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)
        if not match or max(user := cls(int(match[1]), int(match[2] or match[1]))) >= 2**31:
            raise ValueError(f"{quoted(text)} is not a numeric user, such as 33 or 1000:1000")
        if user.uid == 0:
            raise ValueError("uid 0 would run your jobs as root; any other uid works")
        return user

    def __str__(self) -> str:
        return f"{self.uid}:{self.gid}"


def text(value: str) -> str:
    """No format here can carry a line break as text, and each would take it for a new key."""
    if not value.isprintable() or not 0 < len(value) <= 1024:
        raise ValueError(f"{quoted(value)} is not one line of 1 to 1,024 printable characters")
    return value


def absolute_path(value: str) -> str:
    if not text(value).startswith("/"):
        raise ValueError(f"{quoted(value)} is not an absolute path in the image")
    return "/" + posixpath.normpath(value).lstrip("/")


def base_image(value: str) -> str:
    """A Dockerfile cannot quote this name, as YAML can."""
    if not _fits(r"[A-Za-z0-9][A-Za-z0-9._:/@-]*", value):
        raise ValueError(f"{quoted(value)} is not an image name, such as registry.example/app:1.2")
    return value


def service_name(value: str) -> str:
    if not _fits(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", value):
        raise ValueError(
            f"{quoted(value)} must be at most 63 lowercase letters, digits and hyphens"
        )
    return value


def env_source(value: str) -> dict[str, object]:
    """Take `secret/NAME` or `configmap/NAME`, as `kubectl set env --from` does."""
    if not _fits(r"(secret|configmap)/[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", value):
        raise ValueError(f"{quoted(value)} is not secret/NAME or configmap/NAME")
    kind, name = value.split("/")
    return {"secretRef" if kind == "secret" else "configMapRef": {"name": name}}


def quantities(value: str) -> dict[str, str]:
    """Take `cpu=500m,memory=1Gi`, as `kubectl set resources` does."""
    found: dict[str, str] = {}
    for entry in value.split(","):
        name, _, amount = entry.strip().partition("=")
        # Kubernetes would take memory=512m, and mean half a byte by it.
        unit = "m" if name == "cpu" else "[kMGT]|[KMGT]i"
        is_known = name in ("cpu", "memory", "ephemeral-storage") and name not in found
        if not is_known or not _fits(rf"[0-9]{{1,15}}(\.[0-9]{{1,3}})?({unit})?", amount):
            raise ValueError(
                f"{quoted(entry)} does not fit the form cpu=500m,memory=512Mi,ephemeral-storage=1Gi"
            )
        found[name] = amount
    return found


def _fits(pattern: str, value: str) -> bool:
    """A digit is valid in each of these names and numbers, so it stands in for a placeholder."""
    return len(value) <= 1024 and re.fullmatch(pattern, PLACEHOLDER.sub("1", value)) is not None
