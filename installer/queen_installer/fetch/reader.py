"""Read any location under a limit, whatever the transport."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from queen_host.files import CHUNK, open_regular
from queen_installer.fetch import content
from queen_installer.fetch.deadline import DEFAULT_PATIENCE, Patience
from queen_installer.fetch.location import LocalPath, Location, NotFound, Url
from queen_installer.fetch.network import Network
from queen_manifests import limits
from queen_manifests.codes import Code
from queen_manifests.errors import AccessRefused, Untrusted, WrongArchive, quoted

if TYPE_CHECKING:
    from queen_installer.fetch.download import Download
    from queen_installer.fetch.https import Client

T = TypeVar("T")
# Takes a file's chunks. If a download cannot be resumed, it is called again, from the start.
Consumer = Callable[[Iterator[bytes]], T]
# Given a file's name and size, returns a context that is told the size of each chunk.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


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
        self.timeout = network.timeout

    def read(self, location: Location, limit: Limit) -> bytes:
        """Return a JSON file."""
        collect = _checking(location, limit, b"".join, no_progress)
        if isinstance(location, LocalPath):
            return _stream_file(location.path, collect)
        download = self._download(location)
        data = download.read_json(collect)
        if not (encoding := download.edition.encoding):
            return data
        decoded = content.decoded_json(data, encoding, location, limit.size)
        return collect(iter([decoded]), None)

    def stream(
        self,
        location: Location,
        limit: Limit,
        consume: Consumer[T],
        progress: Progress = no_progress,
    ) -> T:
        """Pass an archive on as it was sent: servers label a stored .tar.gz as gzip-encoded."""
        checked = _checking(location, limit, consume, progress)
        if isinstance(location, LocalPath):
            return _stream_file(location.path, checked)
        download = self._download(location)
        try:
            return download.run(checked)
        except WrongArchive as error:
            if not (encoding := download.edition.encoding):
                raise
            raise WrongArchive(
                error.code,
                f"{error.message}. It was sent with Content-Encoding {quoted(encoding)}, "
                "so the server may have compressed it again",
                content.COMPRESSION_HINT,
            ) from None

    def _download(self, url: Url) -> Download:
        # httpx is slow to import, and most commands make no request.
        from queen_installer.fetch.download import Download
        from queen_installer.fetch.https import Client

        self._client = self._client or Client(self._network, self._mirror)
        patience = Patience(self.timeout) if self.timeout else DEFAULT_PATIENCE
        return Download(self._client, url, patience, self._network.warn)


def _checking(
    location: Location, limit: Limit, consume: Consumer[T], progress: Progress
) -> Callable[[Iterator[bytes], int | None], T]:
    """Return `consume` behind the checks that each file gets. It also takes the stated size."""

    def checked(chunks: Iterator[bytes], size: int | None) -> T:
        if isinstance(location, Url):
            chunks = content.refusing_a_web_page(chunks, location)
        with progress(str(location).rpartition("/")[2], size) as advance:
            return consume(_counted(chunks, size or 0, limit, location, advance))

    return checked


def _counted(
    chunks: Iterator[bytes],
    stated_size: int,
    limit: Limit,
    location: Location,
    advance: Callable[[int], None],
) -> Iterator[bytes]:
    total = 0
    for chunk in chunks:
        total += len(chunk)
        if max(total, stated_size) > limit.size:
            message = limits.too_large(str(location), limit.size)
            raise Untrusted(limit.code, message, "Check that this is the release's own file.")
        advance(len(chunk))
        yield chunk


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
