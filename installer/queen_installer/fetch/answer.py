"""A server's answer, and what its status means: the file, another attempt, or an error."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from queen_installer.fetch.faults import Retryable
from queen_installer.fetch.location import NotFound, Url, slash_hint
from queen_installer.fetch.logins import Login
from queen_manifests.errors import AccessRefused, Unavailable

_BUSY = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))
# A smaller `x-ratelimit-reset` is not a date, but a number of seconds to wait.
_EARLIEST_TIMESTAMP = 10**9


class Answer(NamedTuple):
    url: Url  # after any redirects
    asked: Url
    login: Login | None
    status: int
    headers: Mapping[str, str]
    body: Iterator[bytes]

    @property
    def is_framed(self) -> bool:
        """If not, it ends by closing the connection, and looks whole when it is cut."""
        return "content-length" in self.headers or "transfer-encoding" in self.headers

    def require_ok(self) -> None:
        if self.status == 200:
            return
        if self.status in (404, 410):
            raise NotFound
        if self.status in _BUSY or self._is_rate_limit():
            wait = self._asked_wait()
            asked = f" and asks for a wait of {wait:.0f} s" if wait else ""
            raise Retryable(f"the server answers {self.status}{asked}", wait)
        if self.status in (401, 403):
            raise self._refusal()
        raise Unavailable(
            "unavailable.http",
            f"{self.url} answers {self.status}",
            slash_hint(self.url) + "Check the URL, and whether the server wants --client-cert.",
        )

    def _is_rate_limit(self) -> bool:
        """GitHub, and proxies of it, say "too many requests" with a 403."""
        return self.status == 403 and ("retry-after" in self.headers or self._is_quota_spent())

    def _is_quota_spent(self) -> bool:
        return self.headers.get("x-ratelimit-remaining", "0" if self.status == 429 else "") == "0"

    def _asked_wait(self) -> float:
        """A date is by the server's clock, which may not be ours."""
        now = _timestamp(self.headers.get("date", "")) or time.time()
        after = self.headers.get("retry-after", "")
        if re.fullmatch("[0-9]+", after):
            return float(after)
        if then := _timestamp(after):
            return max(0, then - now)
        # GitHub sends this with every answer, so it means "wait" only once the quota is spent.
        reset = self.headers.get("x-ratelimit-reset", "")
        if self._is_quota_spent() and re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", reset):
            then = float(reset)
            return then if then < _EARLIEST_TIMESTAMP else max(0, then - now)
        return 0

    def _refusal(self) -> AccessRefused:
        sent = f"the login from {self.login.origin}" if self.login else "a request with no login"
        hint = (
            "A mirror's login comes from QUEEN_SUPERVISOR_MIRROR_TOKEN, ~/.netrc or "
            "--client-cert. Some object stores also answer 403 for a file that is not there."
        )
        if not self.login and self.url.origin != self.asked.origin:
            sent = f"a request that {self.asked} redirected there"
            hint = (
                "No login follows a redirect to another host or port. If that server needs "
                "your login, use its URL as --base-url."
            )
        elif not self.login and self.url.parts.query:
            sent = "a request signed by the query in that URL"
            hint = (
                "A signed URL expires, and one from S3 is good for a single file. Give each file "
                "a fresh one, in QUEEN_SUPERVISOR_MANIFEST, QUEEN_SUPERVISOR_BUNDLE and "
                "QUEEN_SUPERVISOR_ARCHIVE."
            )
        return AccessRefused(
            "unavailable.access",
            f"{self.url} answers {self.status} to {sent}",
            slash_hint(self.url) + hint if self.status == 403 else hint,
        )


def _timestamp(date: str) -> float | None:
    try:
        return mktime_tz(parsed) if (parsed := parsedate_tz(date)) else None
    except (ValueError, OverflowError):
        return None
