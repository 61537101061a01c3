"""The four platforms that Queen builds for."""

from queen_manifests.errors import quoted


class Target:
    def __init__(self, os: str, arch: str, triple: str) -> None:
        self.os = os
        self.arch = arch
        self.triple = triple
        self.name = f"{os}-{arch}"
        # The folder that holds a whole new installation while the old one is taken away. It exists
        # only on a file system that cannot exchange two folders in one step.
        self.successor = f".next-{self.name}"


TARGETS = (
    Target("linux", "amd64", "x86_64-unknown-linux-musl"),
    Target("linux", "arm64", "aarch64-unknown-linux-musl"),
    Target("darwin", "amd64", "x86_64-apple-darwin"),
    Target("darwin", "arm64", "aarch64-apple-darwin"),
)
BY_NAME = {target.name: target for target in TARGETS}


def parse_target(text: str) -> Target:
    """Take `linux-arm64`, Docker's `linux/arm64` or `linux/amd64/v2`, or the triple."""
    platform, _, variant = text.partition("/v")
    name = platform if variant.isascii() and variant.isdigit() else text
    for target in TARGETS:
        if text in (target.name, target.triple) or name == f"{target.os}/{target.arch}":
            return target
    raise ValueError(f"{quoted(text)} is not one of {', '.join(BY_NAME)}")
