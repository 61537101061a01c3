"""What a server sent in place of the file's own bytes: a web page, a part, or a compressed copy."""

from __future__ import annotations

import gzip
import io
import json
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator

from queen_installer.fetch.location import Url
from queen_manifests.errors import Unavailable, quoted

COMPRESSION_HINT = (
    "Turn off compression for these files on the mirror or proxy, or upload them again with no "
    "Content-Encoding."
)


def refusing_a_web_page(chunks: Iterable[bytes], url: Url) -> Iterator[bytes]:
    """Our files are JSON or gzip. Content-Type is no guide: mirrors label them as anything."""
    start = b""
    for chunk in chunks:
        start = start or _first_byte(chunk)
        if start == b"<":
            raise Unavailable(
                "unavailable.web_page",
                f"{url} answers with a web page, not with the file",
                "A mirror, proxy or Wi-Fi portal may have sent its login page. "
                "A mirror's login comes from QUEEN_SUPERVISOR_MIRROR_TOKEN or ~/.netrc.",
            )
        yield chunk


def decoded_json(data: bytes, encoding: str, url: Url, limit: int) -> bytes:
    """Undo a Content-Encoding that we did not ask for. Stop one byte past `limit`.

    An object store sends the label that a file was uploaded with, whether or not it is true.
    """
    if _first_byte(data) == b"{":
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            return file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        message = f"cannot read {url}, which was sent with Content-Encoding {quoted(encoding)}"
        raise Unavailable("unavailable.http", message, COMPRESSION_HINT) from None


def may_be_cut(data: bytes, is_repeat: bool) -> bool:
    """Judge JSON that came with no length. It still parses if only its last newline was cut."""
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return _first_byte(data) in (b"", b"{") or not is_repeat
    return not (data.endswith(b"\n") or is_repeat)


def _first_byte(data: bytes) -> bytes:
    return data.removeprefix(BOM_UTF8).lstrip()[:1]
