"""Whether an answer carries on a download that was cut.

This only saves time. What the pieces add up to is held to its digest or signature like any file.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from queen_installer.fetch.answer import Answer

# What a server says to a range that it takes, or to one that it does not understand.
RANGE_STATUSES = (206, 400, 416, 501)


class Edition(NamedTuple):
    """What a server says of a file, by which we notice that it has changed."""

    size: int | None = None
    etag: str = ""
    modified: str = ""
    encoding: str = ""

    @classmethod
    def of(cls, answer: Answer) -> Edition:
        headers = answer.headers
        length = headers.get("content-length")  # httpx has validated it.
        size = int(length) if length else None
        encoding = headers.get("content-encoding", "").lower()
        encoding = "" if encoding == "identity" else encoding
        return cls(size, headers.get("etag", ""), headers.get("last-modified", ""), encoding)

    def request_from(self, offset: int) -> dict[str, str]:
        if not offset:
            return {}
        # HTTP forbids a weak ETag here, and a date where there is an ETag.
        validator = "" if self.etag.startswith("W/") else self.etag or self.modified
        return {"Range": f"bytes={offset}-"} | ({"If-Range": validator} if validator else {})

    def continued_by(self, answer: Answer, offset: int) -> Edition | None:
        """Return this edition, with its size now known, if the answer is its rest from `offset`."""
        stated = answer.headers.get("content-range", "")
        part = re.fullmatch(rf"bytes {offset}-[0-9]+/([0-9]{{1,18}})", stated)
        if answer.status != 206 or not part:
            return None
        # Compared here too, as some caches ignore If-Range.
        theirs = Edition.of(answer)._replace(size=int(part[1]))
        if any(old and new and old != new for old, new in zip(self, theirs, strict=True)):
            return None
        return self._replace(size=theirs.size)
