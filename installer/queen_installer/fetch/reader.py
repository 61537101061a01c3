"""Read any location under a limit, whatever the transport."""

from __future__ import annotations

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from queen_host.files import CHUNK, open_regular
from queen_installer.fetch.location import LocalPath, Location, NotFound, Url
from queen_installer.fetch.network import Network
from queen_manifests import limits
from queen_manifests.codes import Code
from queen_manifests.errors import AccessRefused, Untrusted

if TYPE_CHECKING:
    from queen_installer.fetch.https import Client

T = TypeVar("T")
# Takes a file's chunks. After a failed attempt it is called again, with the file from its start.
Consumer = Callable[[Iterator[bytes]], T]
# Given a file's name and size, returns a context that is told the size of each chunk.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]

DEFAULT_TIMEOUT = 120.0


class Limit(NamedTuple):
    code: Code
    size: int


def no_progress(name: str, size: int | None) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


class Reader:
    def __init__(self, network: Network, mirror: Url | None = None) -> None:
        """Only `mirror`'s origin is ever sent the token or a netrc login."""
        self._network = network
        self._mirror = mirror
        self._client: Client | None = None
        self.timeout = network.timeout or DEFAULT_TIMEOUT

    def read(self, location: Location, limit: Limit) -> bytes:
        return self.stream(location, limit, b"".join)

    def stream(
        self,
        location: Location,
        limit: Limit,
        consume: Consumer[T],
        progress: Progress = no_progress,
    ) -> T:
        def bounded(chunks: Iterator[bytes], size: int | None) -> T:
            _require_within(size or 0, limit, location)
            with progress(str(location).rpartition("/")[2], size) as advance:
                return consume(_counted(chunks, limit, location, advance))

        if isinstance(location, LocalPath):
            return _stream_file(location.path, bounded)
        if self._client is None:
            self._client = _new_client(self._network, self._mirror)
        return self._client.get(location, bounded, self.timeout)


def _new_client(network: Network, mirror: Url | None) -> Client:
    """httpx is slow to import, and slower where pygments lets it load its own command line."""
    hidden = sys.modules.setdefault("pygments", None) is None  # type: ignore[arg-type]
    try:
        from queen_installer.fetch.https import Client
    finally:
        if hidden:
            del sys.modules["pygments"]
    return Client(network, mirror)


def _counted(
    chunks: Iterator[bytes], limit: Limit, location: Location, advance: Callable[[int], None]
) -> Iterator[bytes]:
    total = 0
    for chunk in chunks:
        total += len(chunk)
        _require_within(total, limit, location)
        advance(len(chunk))
        yield chunk


def _require_within(size: int, limit: Limit, location: Location) -> None:
    if size > limit.size:
        message = limits.too_large(str(location), limit.size)
        raise Untrusted(limit.code, message, "Check that this is the release's own file.")


def _stream_file(path: str, consume: Callable[[Iterator[bytes], int], T]) -> T:
    try:
        file = open_regular(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            raise NotFound from None
        message = f"cannot read {path}: {error.strerror}"
        raise AccessRefused(
            "unavailable.access", message, "Name a file that you can read."
        ) from None
    with file:
        size = file.seek(0, 2)
        file.seek(0)
        return consume(iter(lambda: file.read(CHUNK), b""), size)
