"""Whether a binary's header fits a target."""

import struct

from queen_manifests import limits
from queen_manifests.errors import Untrusted
from queen_manifests.targets import Target

HEAD_SIZE = 64 * limits.KIB

_ELF_MACHINES = {62: "linux-amd64", 183: "linux-arm64"}
_ELF_EXECUTABLE, _ELF_POSITION_INDEPENDENT, _ELF_INTERPRETER = 2, 3, 3
_MACHO_CPUS = {0x0100_0007: "darwin-amd64", 0x0100_000C: "darwin-arm64"}
_MACHO_EXECUTABLE = 2


def require_fit(head: bytes, target: Target, what: str) -> None:
    """`head` is the binary's first HEAD_SIZE bytes. A `#!` script fits any target."""
    if head.startswith(b"#!"):
        return
    try:
        found = _platforms(head)
    except struct.error:
        found = ["cut short"]
    if _built_for(target.name) not in found:
        raise Untrusted(
            "binary.target",
            f"{what} cannot run on {target.name}: it is {' and '.join(found)}",
            f"It must be built for {target.triple}.",
        )


def _platforms(head: bytes) -> list[str]:
    if head.startswith(b"\x7fELF\x02\x01"):  # 64 bits, little-endian
        return [_elf_platform(head)]
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        cpu, _, kind = struct.unpack_from("<III", head, 4)
        if kind == _MACHO_EXECUTABLE:
            return [_built_for(_MACHO_CPUS.get(cpu))]
    if (
        head.startswith(b"\xca\xfe\xba\xbe")
        and 0 < (count := int.from_bytes(head[4:8], "big")) <= 8
    ):
        cpus = (struct.unpack_from(">I", head, 8 + 20 * slice_)[0] for slice_ in range(count))
        return [_built_for(_MACHO_CPUS.get(cpu)) for cpu in cpus]
    return ["not a 64-bit program for Linux or macOS"]


def _built_for(platform: str | None) -> str:
    return f"built for {platform or 'another processor'}"


def _elf_platform(head: bytes) -> str:
    kind, machine, table, entry_size, entries = struct.unpack_from("<HH12xQ14xHH", head, 16)
    if kind not in (_ELF_EXECUTABLE, _ELF_POSITION_INDEPENDENT):
        return "an object file, not a program"
    platform = _built_for(_ELF_MACHINES.get(machine))
    for index in range(entries):
        at = min(table + index * entry_size, len(head))
        if struct.unpack_from("<I", head, at)[0] == _ELF_INTERPRETER:
            return f"{platform}, but it needs shared libraries and must be static"
    return platform
