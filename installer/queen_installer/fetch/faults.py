"""Which faults of a connection are worth a retry, and what to tell the user about the others."""

from __future__ import annotations

import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from queen_installer.fetch.location import Url
from queen_manifests.errors import Unavailable, quoted

# "Not valid yet" and "expired", as OpenSSL numbers them and as macOS does.
_OUTSIDE_ITS_DATES = (9, 10, -67819, -67818)
# OpenSSL's reasons. Under TLS 1.3, a server refuses our certificate only after the handshake.
_DAMAGED = "EOF|BAD_RECORD_MAC|DECRYPTION_FAILED|RECORD_OVERFLOW"
_REFUSED = "CERTIFICATE|UNKNOWN_CA|ACCESS_DENIED|HANDSHAKE_FAILURE|DECRYPT_ERROR"


class Retryable(Exception):
    """A fault that is worth another attempt, though not for `wait` seconds."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Stalled(Retryable):
    """The server went silent."""


@contextmanager
def explained(url: Url, proxy_variable: str | None = None) -> Iterator[None]:
    host = url.origin[0]
    via = f" through the proxy in {proxy_variable}" if proxy_variable else ""
    try:
        yield
    except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
        message = f"cannot request {url}{via}: a host name or URL is malformed"
        raise Unavailable("unavailable.url", message, "Check it for a typing error.") from None
    except httpx.TimeoutException:
        raise Stalled(f"{host} stopped answering{via}") from None
    except httpx.RemoteProtocolError:
        # Not the library's text, which can quote a header with a signed URL in it.
        raise Retryable(f"the answer from {host} was cut short or malformed") from None
    except httpx.ProxyError as error:
        raise _proxy_fault(str(error), host) from None
    except httpx.NetworkError as error:
        raise _network_fault(error, host, via) from None


def _proxy_fault(status_line: str, host: str) -> Exception:
    message = f"the proxy refuses to connect to {host}: {quoted(status_line)}"
    if status_line.startswith(("5", "408", "429")):
        return Retryable(message)
    hint = "Put the proxy's login in HTTPS_PROXY, or list the host in NO_PROXY."
    return Unavailable("unavailable.proxy", message, hint)


def _network_fault(error: httpx.NetworkError, host: str, via: str) -> Exception:
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _untrusted_certificate(cause, host)
    if type(cause) is ssl.SSLError and _will_recur(error, cause.reason or "EOF"):
        return Unavailable(
            "unavailable.tls",
            f"TLS with {host} failed: {cause.reason}",
            "Check that the port speaks HTTPS, and whether it wants --client-cert.",
        )
    return Retryable(f"the connection to {host}{via} failed: {quoted(str(error))}")


def _will_recur(error: httpx.NetworkError, reason: str) -> bool:
    """Once a handshake has worked, any TLS error but a refusal is damage on the way."""
    if isinstance(error, httpx.ConnectError):
        return not re.search(_DAMAGED, reason)
    return bool(re.search(_REFUSED, reason))


def _untrusted_certificate(error: ssl.SSLCertVerificationError, host: str) -> Unavailable:
    reason = error.verify_message
    if error.verify_code in _OUTSIDE_ITS_DATES:
        now = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
        reason += f" by this host's clock, which says {now}"
        hint = "If that time is wrong, set the clock. If not, have the certificate renewed."
    elif "Key Identifier" in reason:
        hint = "From Python 3.13, each certificate needs its key identifiers. Have it reissued."
    elif "mismatch" in reason:
        hint = "Use a host name that the certificate was issued for."
    else:
        hint = "If a private certificate authority issued it, name its PEM file with --ca-bundle."
    message = f"the TLS certificate of {host} is not trusted: {reason}"
    return Unavailable("unavailable.tls", message, hint)
