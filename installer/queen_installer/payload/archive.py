"""Check an archive's digest, then copy the one binary out of it.

The headers are walked here because `tarfile` reads long-name and PAX headers whole before it shows
a member, takes a sparse member for a file, and stops silently at a damaged header.
"""

from __future__ import annotations

import gzip
import hashlib
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from queen_host.files import CHUNK
from queen_installer.payload.header import HEAD_SIZE, require_fit
from queen_installer.payload.tar_headers import next_member
from queen_manifests import limits
from queen_manifests.errors import QueenError, Untrusted, WrongArchive, quoted
from queen_manifests.manifest import Artifact
from queen_manifests.receipt import BINARY_NAME
from queen_manifests.targets import BY_NAME
from queen_manifests.values import Sha256

_REFUSED = {
    tarfile.SYMTYPE: "a symbolic link",
    tarfile.LNKTYPE: "a hard link",
    tarfile.CHRTYPE: "a device",
    tarfile.BLKTYPE: "a device",
    tarfile.FIFOTYPE: "a pipe",
    tarfile.GNUTYPE_SPARSE: "a sparse file",
}


class VerifiedArchive(NamedTuple):
    """A file with the digest that a manifest gives. Nothing else is ever unpacked."""

    file: IO[bytes]
    artifact: Artifact


def require_digest(artifact: Artifact, chunks: Iterable[bytes], copy: IO[bytes] | None) -> None:
    found = _copy(chunks, copy)
    if found != artifact.sha256:
        raise WrongArchive(
            "archive.mismatch",
            f"{artifact.filename} has SHA-256 {found}, but the manifest says {artifact.sha256}",
            "Do not use this copy. Try again, and if it persists, replace the file at its source.",
        )


def receive(artifact: Artifact, file: IO[bytes], chunks: Iterable[bytes]) -> VerifiedArchive:
    file.seek(0)
    file.truncate()
    require_digest(artifact, chunks, file)
    return VerifiedArchive(file, artifact)


def verified_in_place(artifact: Artifact, file: IO[bytes]) -> VerifiedArchive:
    if file.seek(0, 2) > limits.ARCHIVE:
        raise _too_large(artifact.filename, limits.ARCHIVE)
    file.seek(0)
    require_digest(artifact, iter(lambda: file.read(CHUNK), b""), None)
    return VerifiedArchive(file, artifact)


def unpack(archive: VerifiedArchive, binary: IO[bytes] | None) -> Sha256:
    """Check the archive and its binary's header. Write the binary, if asked; return its digest."""
    archive.file.seek(0)
    try:
        with gzip.GzipFile(fileobj=archive.file, mode="rb") as stream:
            return _walk(stream, archive.artifact, binary)
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, tarfile.HeaderError) as error:
        raise Untrusted(
            "archive.malformed",
            f"cannot use {archive.artifact.filename}: {error}",
            "Its publisher must pack it again, for example with `queen-release pack`.",
        ) from None


def _walk(stream: gzip.GzipFile, artifact: Artifact, binary: IO[bytes] | None) -> Sha256:
    names: set[str] = set()
    digest = None
    others = 0
    while member := next_member(partial(_read_whole, stream)):
        name = _accepted_name(member)
        if name in names:
            raise ValueError(f"it holds {quoted(name)} twice")
        names.add(name)
        if len(names) > limits.ARCHIVE_MEMBERS:
            raise ValueError(f"it has more than the limit of {limits.ARCHIVE_MEMBERS} members")
        if name == BINARY_NAME and not member.isdir():
            if member.size > limits.BINARY:
                raise _too_large("the archive's engine", limits.BINARY)
            head = b"".join(_read(stream, min(member.size, HEAD_SIZE)))
            require_fit(head, BY_NAME[artifact.platform], f"the engine in {artifact.filename}")
            digest = _copy(chain([head], _read(stream, member.size - len(head))), binary)
        else:
            others += member.size
            if others > limits.ARCHIVE:
                raise _too_large("the rest of the archive's content", limits.ARCHIVE)
            _copy(_read(stream, member.size), None)
        _copy(_read(stream, -member.size % tarfile.BLOCKSIZE), None)
    # Reading to the end also checks the gzip CRC.
    padding = stream.read(limits.MIB + 1)
    if len(padding) > limits.MIB or padding.strip(b"\0"):
        raise ValueError("it has data after its end")
    if digest is None:
        raise ValueError(f"it has no {BINARY_NAME} at its top")
    return digest


def _accepted_name(member: tarfile.TarInfo) -> str:
    if member.type not in (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.DIRTYPE):
        kind = _REFUSED.get(member.type, "of an unknown kind")
        raise ValueError(f"{quoted(member.name)} is {kind}")
    if member.size < 0 or (member.isdir() and member.size):
        raise ValueError(f"{quoted(member.name)} has an impossible size")
    name = member.name.removeprefix("./")
    is_top = member.isdir() and name == "."
    if not is_top and {"", ".", ".."} & set(name.split("/")):
        raise ValueError(f"{quoted(member.name)} is not a plain path inside the archive")
    return name


def _read_whole(stream: gzip.GzipFile, size: int) -> bytes:
    return b"".join(_read(stream, size))


def _read(stream: gzip.GzipFile, size: int) -> Iterator[bytes]:
    while size:
        chunk = stream.read(min(size, CHUNK))
        if not chunk:
            raise ValueError("it is cut short")
        size -= len(chunk)
        yield chunk


def _copy(chunks: Iterable[bytes], file: IO[bytes] | None) -> Sha256:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        if file:
            file.write(chunk)
    return Sha256(digest.hexdigest())


def _too_large(what: str, limit: int) -> QueenError:
    return Untrusted("archive.too_large", limits.too_large(what, limit), "Tell its publisher.")
