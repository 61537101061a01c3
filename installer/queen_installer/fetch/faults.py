"""Which network faults may pass, and what to tell the user about the others."""

import ssl
import time
from email.utils import mktime_tz, parsedate_tz

import httpx

from queen_installer.fetch.location import NotFound, Url
from queen_manifests.errors import AccessRefused, QueenError, Unavailable, quoted

_RETRYABLE_STATUS = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))


class Retryable(Exception):
    """A fault that is worth another attempt, though not before `retry_at`."""

    def __init__(self, reason: str, retry_at: float = 0) -> None:
        super().__init__(reason)
        self.retry_at = retry_at


def require_ok(response: httpx.Response, url: Url) -> None:
    status = response.status_code
    if status == 200:
        return
    if status in (404, 410):
        raise NotFound
    if status in _RETRYABLE_STATUS:
        retry_at = _retry_at(response.headers.get("Retry-After", ""))
        asked = f" and asks to wait {retry_at - time.time():.0f} s" if retry_at else ""
        raise Retryable(f"the server answers {status}{asked}", retry_at)
    if status in (401, 403):
        raise AccessRefused(
            "unavailable.access",
            f"{url} refuses access ({status})",
            "Check QUEEN_SUPERVISOR_MIRROR_TOKEN, the netrc file or --client-cert. "
            "Some object stores also answer 403 for a file that is not there.",
        )
    raise Unavailable(
        "unavailable.http",
        f"{url} answers {status}",
        "Check the URL, and whether the server wants --client-cert.",
    )


def classify(error: Exception, url: Url) -> Exception:
    host = url.origin[0]
    if isinstance(error, httpx.InvalidURL | httpx.LocalProtocolError | UnicodeError):
        return Unavailable("unavailable.url", f"cannot request {url}", "Check the URL.")
    if isinstance(error, httpx.ProxyError) and str(error).startswith("4"):
        return Unavailable(
            "unavailable.proxy",
            f"the proxy refuses to connect to {host}: {quoted(str(error))}",
            "Put the proxy's login in HTTPS_PROXY, or list the host in NO_PROXY.",
        )
    if isinstance(error, httpx.TimeoutException):
        return Retryable(f"{host} stopped answering")
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Unavailable(
            "unavailable.tls",
            f"the TLS certificate of {host} is not trusted: {cause.verify_message}",
            "From Python 3.13, each certificate needs its key identifiers. Have it reissued."
            if "Key Identifier" in cause.verify_message
            else "If a private authority issued it, name that one with --ca-bundle.",
        )
    if type(cause) is ssl.SSLError and "EOF" not in (cause.reason or "EOF"):
        return Unavailable(
            "unavailable.tls",
            f"TLS with {host} failed: {cause.reason}",
            "Check that the port speaks HTTPS, and whether it wants --client-cert.",
        )
    if isinstance(error, httpx.RemoteProtocolError):
        # Not the library's text, which can quote a header with a signed URL in it.
        return Retryable(f"the answer from {host} was cut short or malformed")
    return Retryable(f"the connection to {host} failed: {quoted(str(error))}")


def bad_redirect(url: Url, how: str) -> QueenError:
    return Unavailable("unavailable.redirect", f"{url} redirects {how}", "Correct the server.")


def _retry_at(header: str) -> float:
    """`Retry-After` holds seconds or a date. Anything else is ignored."""
    try:
        if header.isdigit():
            return time.time() + int(header)
        date = parsedate_tz(header)
        return float(mktime_tz(date)) if date else 0
    except (ValueError, OverflowError):
        return 0
