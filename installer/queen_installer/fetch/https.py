"""GET over HTTPS: redirects, retries and a deadline.

This drives httpx's transport and not its Client, which would follow a redirect to plain HTTP, read
its body whole, and keep cookies.
"""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from typing import TypeVar
from urllib.parse import urljoin

import httpx
import tenacity

from queen_installer.fetch import faults
from queen_installer.fetch.faults import Retryable
from queen_installer.fetch.location import Origin, Url
from queen_installer.fetch.logins import Logins
from queen_installer.fetch.network import Network
from queen_installer.fetch.proxies import proxy_for
from queen_installer.fetch.tls import tls_context
from queen_manifests.errors import TemporaryError, WrongArchive

T = TypeVar("T")

MAX_REDIRECTS = 5
MAX_ATTEMPTS = 6
STALL_SECONDS = 30
_BACKOFF = tenacity.wait_exponential_jitter(initial=0.2, max=4, jitter=0.1)
# With any other encoding, the bytes that we hash might not be the bytes that are stored.
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "queen-installer"}


class _Expired(BaseException):
    """Raised by the timer. Not an Exception, so that no library takes it for one of its own."""


class Client:
    def __init__(self, network: Network, mirror: Url | None) -> None:
        self._environ = network.environ
        self._tls = tls_context(network)
        self._logins = Logins(network, mirror)
        self._transports: dict[Origin, httpx.HTTPTransport] = {}
        self._received = ""
        self._ends: set[int] = set()

    def get(
        self, url: Url, consume: Callable[[Iterator[bytes], int | None], T], timeout: float
    ) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Retryable),
            wait=_pause,
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS) | tenacity.stop_before_delay(timeout),
            reraise=True,
        )
        # Each attempt is more patient, for a mirror that is slow to fetch the file itself.
        stalls = (min(STALL_SECONDS, timeout / 3) * 2**attempt for attempt in count())
        self._received, self._ends = "", set()
        try:
            with _deadline(timeout):
                result: T = retrying(lambda: self._attempt(url, consume, next(stalls)))
                return result
        except Retryable as fault:
            raise TemporaryError(
                "temporary.network",
                f"cannot download {url}: {fault}{self._received}",
                "Try again. If it persists, check the server, the proxy and the network.",
            ) from None
        except _Expired:
            raise TemporaryError(
                "temporary.timeout",
                f"cannot download {url} within {timeout:g} s{self._received}",
                "Try again, or allow longer with --timeout.",
            ) from None

    def _attempt(
        self, url: Url, consume: Callable[[Iterator[bytes], int | None], T], stall: float
    ) -> T:
        hop = url
        for _ in range(MAX_REDIRECTS + 1):
            try:
                with closing(self._send(hop, url, stall)) as response:
                    if not response.has_redirect_location:
                        faults.require_ok(response, hop)
                        return self._deliver(response, consume)
                    hop = _redirected(hop, response.headers["Location"])
            except (httpx.TransportError, httpx.InvalidURL, UnicodeError) as error:
                raise faults.classify(error, hop) from None
        raise faults.bad_redirect(url, f"more than the limit of {MAX_REDIRECTS} times")

    def _send(self, hop: Url, asked: Url, stall: float) -> httpx.Response:
        if hop.origin not in self._transports:
            proxy = proxy_for(hop.origin, self._environ, self._tls)
            self._transports[hop.origin] = httpx.HTTPTransport(verify=self._tls, proxy=proxy)
        request = httpx.Request(
            "GET",
            hop.without_login(),
            headers=_HEADERS | self._logins.headers(hop, asked),
            extensions={"timeout": httpx.Timeout(stall).as_dict()},
        )
        return self._transports[hop.origin].handle_request(request)

    def _deliver(
        self, response: httpx.Response, consume: Callable[[Iterator[bytes], int | None], T]
    ) -> T:
        length = response.headers.get("Content-Length")
        size = int(length) if length else None  # h11 has validated it.
        try:
            return consume(self._body(response, size), size)
        except WrongArchive:
            # An answer that ends by closing looks whole when it is cut. If its digest is wrong, we
            # blame the file only once two attempts have ended at the same byte.
            is_framed = length or "Transfer-Encoding" in response.headers
            end = response.num_bytes_downloaded
            if is_framed or end in self._ends:
                raise
            self._ends.add(end)
            raise Retryable("the answer states no length, and seems to be cut short") from None

    def _body(self, response: httpx.Response, size: int | None) -> Iterator[bytes]:
        # Raw, because some servers label a stored .tar.gz as gzip-encoded.
        for chunk in response.iter_raw():
            expected = "" if size is None else f" of {size}"
            self._received = f" (got {response.num_bytes_downloaded}{expected} bytes)"
            yield chunk


def _redirected(hop: Url, location: str) -> Url:
    try:
        return Url.parse(urljoin(hop.without_login(), location))
    except ValueError:
        raise faults.bad_redirect(hop, "to something that is not an HTTPS URL") from None


def _pause(state: tenacity.RetryCallState) -> float:
    fault = state.outcome.exception() if state.outcome else None
    retry_at = fault.retry_at if isinstance(fault, Retryable) else 0
    return max(_BACKOFF(state), retry_at - time.time())


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """httpx times each read, so a server that trickles its headers or body would never time out."""

    def expire(*_: object) -> None:
        raise _Expired

    previous = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
