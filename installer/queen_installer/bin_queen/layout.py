"""The bytes of bin/queen: write them, or tell how a file differs from them. No I/O.

Two builds of zlib may compress a file differently, so the bytes cannot simply be compared. Nor
will it do to compare what `zipfile` shows. Python runs a zip with another reader, which ignores
checksums and stated sizes, and the two can be led to different directories in one file.

So a file is granted one freedom, its compressed streams. Each must unpack to exactly our content.
Then we write the zip again around those streams, and every byte must be the same. A stream has
room for bytes that unpack to nothing, so it may hold none that git would replace.
"""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Iterator, Mapping

from queen_manifests.errors import quoted

# The records of PKWARE's APPNOTE, section 4.3. A member's two headers share the fields of _FACTS.
_LOCAL, _CENTRAL, _END = b"PK\x03\x04", b"PK\x01\x02", b"PK\x05\x06"
_FACTS = struct.Struct("<5H3L2H")
_ZIP_2_0, _UNIX, _DEFLATED, _JANUARY_1980, _FILE_MODE = 20, 3, 8, 0x21, 0o100644
# What the attributes `export-subst` and `ident` have git replace, even in a binary file.
GIT_PLACEHOLDER = re.compile(rb"\$(?:Format:|Id[:$])")


def pack(head: bytes, members: Mapping[str, bytes]) -> bytes:
    return _around(head, members, {name: _deflate(data) for name, data in members.items()})


def difference(program: bytes, head: bytes, members: Mapping[str, bytes]) -> str | None:
    """Return None only if `program` is what `pack` would write with some build of zlib."""
    streams = dict(_streams(program, len(head)))
    # These two only put a name to what the last comparison would refuse.
    if not program.startswith(head):
        return "its first two lines were changed, perhaps by a conversion of line endings"
    if extra := [name for name in streams if name not in members]:
        return f"it contains an extra file, {quoted(extra[0])}"
    for name, content in members.items():
        if not _inflates_to(streams.get(name, b""), content):
            return f"its copy of {name} is missing, changed or damaged"
    if program != _around(head, members, streams):
        return "its zip headers were changed, or it has extra or missing bytes"
    if found := GIT_PLACEHOLDER.search(program):
        return f"it contains {quoted(found[0].decode())}, which git can replace with other bytes"
    return None


def _around(head: bytes, members: Mapping[str, bytes], streams: Mapping[str, bytes]) -> bytes:
    body, directory = bytearray(head), bytearray()
    for name, content in members.items():
        path, stream = name.encode("ascii"), streams[name]
        sizes = len(stream), len(content), len(path), 0
        facts = _FACTS.pack(_ZIP_2_0, 0, _DEFLATED, 0, _JANUARY_1980, zlib.crc32(content), *sizes)
        place = struct.pack("<3H2L", 0, 0, 0, _FILE_MODE << 16, len(body))
        directory += _CENTRAL + bytes([_ZIP_2_0, _UNIX]) + facts + place + path
        body += _LOCAL + facts + path + stream
    end = struct.pack("<4H2LH", 0, 0, len(members), len(members), len(directory), len(body), 0)
    return bytes(body + directory + _END + end)


def _streams(program: bytes, at: int) -> Iterator[tuple[str, bytes]]:
    """Yield what looks like each member's name and stream. A wrong guess can only fail a file."""
    while program.startswith(_LOCAL, at):
        name_at = at + len(_LOCAL) + _FACTS.size
        if name_at > len(program):
            return
        *_, stream_size, _, name_size, _ = _FACTS.unpack_from(program, at + len(_LOCAL))
        stream_at = name_at + name_size
        at = stream_at + stream_size
        yield program[name_at:stream_at].decode("latin-1"), program[stream_at:at]


def _deflate(content: bytes, level: int = 9) -> bytes:
    """Compress, unless that spells a placeholder by chance."""
    deflater = zlib.compressobj(level, wbits=-zlib.MAX_WBITS)
    stream = deflater.compress(content) + deflater.flush()
    return _deflate(content, 0) if level and GIT_PLACEHOLDER.search(stream) else stream


def _inflates_to(stream: bytes, content: bytes) -> bool:
    """Stop one byte past our content, so that a zip bomb costs nothing."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        found = inflater.decompress(stream, len(content) + 1)
    except zlib.error:
        return False
    return found == content and inflater.eof and not inflater.unused_data
