"""The four platforms that Queen builds for."""

from queen_manifests.errors import quoted


class Target:
    def __init__(self, os: str, arch: str, triple: str) -> None:
        self.os = os
        self.arch = arch
        self.triple = triple
        self.name = f"{os}-{arch}"


TARGETS = (
    Target("linux", "amd64", "x86_64-unknown-linux-musl"),
    Target("linux", "arm64", "aarch64-unknown-linux-musl"),
    Target("darwin", "amd64", "x86_64-apple-darwin"),
    Target("darwin", "arm64", "aarch64-apple-darwin"),
)
BY_NAME = {target.name: target for target in TARGETS}


def parse_target(text: str) -> Target:
    """Take `linux-arm64`, Docker's `linux/arm64` or `linux/arm64/v8`, or the triple."""
    name = text.replace("arm64/v8", "arm64").replace("/", "-")
    for target in TARGETS:
        if name in (target.name, target.triple):
            return target
    raise ValueError(f"{quoted(text)} is not one of {', '.join(BY_NAME)}")
