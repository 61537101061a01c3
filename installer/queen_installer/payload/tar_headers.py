"""One tar member's header, with the PAX and long-name headers before it, each under a limit."""

from __future__ import annotations

import tarfile
from collections.abc import Callable

from queen_manifests import limits

_EXTENDED = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME)


def next_member(read: Callable[[int], bytes]) -> tarfile.TarInfo | None:
    """Return None at the archive's end. Readers must agree on a member, so each kind comes once."""
    found: dict[bytes, bytes] = {}
    while any(block := read(tarfile.BLOCKSIZE)):
        member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
        if member.type not in _EXTENDED:
            return _extended(member, found)
        if member.type in found or not 0 <= member.size <= limits.EXTENDED_HEADER:
            what = limits.too_large("is repeated or", limits.EXTENDED_HEADER)
            raise ValueError(f"a PAX or long-name header {what}")
        blocks = read(member.size + -member.size % tarfile.BLOCKSIZE)
        if any(blocks[member.size :]):  # Some readers take the padding for more of the header.
            raise ValueError("a PAX or long-name header has data in its padding")
        found[member.type] = blocks[: member.size]
    if found:
        raise ValueError("it ends with a header that has no member")
    return None


def _extended(member: tarfile.TarInfo, found: dict[bytes, bytes]) -> tarfile.TarInfo:
    own, shared = (_records(found.get(kind, b"")) for kind in (tarfile.XHDTYPE, tarfile.XGLTYPE))
    if any(key.startswith(b"GNU.sparse") for key in (*own, *shared)):
        raise ValueError("it holds a sparse file")
    long_name = found.get(tarfile.GNUTYPE_LONGNAME)
    if {b"path", b"size"} & set(shared) or (long_name is not None and b"path" in own):
        raise ValueError("its headers give a member two names or sizes")
    if own.get(b"size", b"%d" % member.size) != b"%d" % member.size:
        raise ValueError("its headers give a member two names or sizes")
    name = own.get(b"path") if long_name is None else long_name.partition(b"\0")[0]
    if name is not None:
        member.name = name.decode(errors="surrogateescape")
        if member.isdir():
            member.name = member.name.rstrip("/")
    return member


def _records(data: bytes) -> dict[bytes, bytes]:
    """Each record is `LENGTH KEY=VALUE` and a newline, and its length counts all of that."""
    records = {}
    while data:
        digits = data.partition(b" ")[0]
        length = int(digits) if digits.isdigit() and len(digits) < 6 else 0
        key, equals, value = data[len(digits) + 1 : length].partition(b"=")
        if not (key and equals and value.endswith(b"\n")) or length > len(data) or key in records:
            raise ValueError("a PAX header is damaged")
        records[key], data = value[:-1], data[length:]
    return records
