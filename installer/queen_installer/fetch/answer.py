"""A server's answer, and what its status means: the file, another attempt, or an error."""

from __future__ import annotations

import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from queen_installer.fetch.faults import Retryable
from queen_installer.fetch.location import NotFound, Url, slash_hint
from queen_installer.fetch.logins import Login
from queen_manifests.errors import AccessRefused, Unavailable

_BUSY = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))


class Answer(NamedTuple):
    url: Url  # after any redirects
    asked: Url
    login: Login | None
    status: int
    headers: dict[str, str]  # by lower-case name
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
            asked = f" and asks us to wait {wait:.0f} s" if wait else ""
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
        is_spent = self.headers.get("x-ratelimit-remaining") == "0"
        return self.status == 403 and ("retry-after" in self.headers or is_spent)

    def _asked_wait(self) -> float:
        """`Retry-After` holds seconds, or a date by the server's clock, which may not be ours."""
        header = self.headers.get("retry-after", "")
        try:
            if header.isdigit():
                return float(header)
            then, now = parsedate_tz(header), parsedate_tz(self.headers.get("date", ""))
            return max(0, mktime_tz(then) - (mktime_tz(now) if now else time.time())) if then else 0
        except (ValueError, OverflowError):
            return 0

    def _refusal(self) -> AccessRefused:
        sent = f"the login from {self.login.origin}" if self.login else "a request with no login"
        hint = (
            "A mirror's login comes from QUEEN_SUPERVISOR_MIRROR_TOKEN, ~/.netrc or "
            "--client-cert. Some object stores also answer 403 for a file that is not there."
        )
        if not self.login and self.url.origin != self.asked.origin:
            sent = f"a request that {self.asked} redirected there"
            hint = "No login follows a redirect to another host or port. If that server needs "
            hint += "yours, name it as the source."
        elif not self.login and self.url.parts.query:
            sent = "the query in that URL"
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
