"""One GET over HTTPS, through its redirects.

This is on httpcore, the transport of httpx. The client above it would follow a redirect to plain
HTTP, read that redirect's body whole, keep cookies, and unzip a stored .tar.gz.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from urllib.parse import quote, urljoin

import httpcore

from queen_installer.fetch import faults
from queen_installer.fetch.answer import Answer
from queen_installer.fetch.location import Origin, Url
from queen_installer.fetch.logins import Logins
from queen_installer.fetch.network import Network
from queen_installer.fetch.proxies import proxy_for, proxy_variable
from queen_installer.fetch.tls import tls_context
from queen_installer.system import verbose
from queen_manifests.errors import Unavailable

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
# With any other encoding, the bytes that we hash might not be the bytes that are stored.
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "queen-installer"}
# All but spaces, quotes and non-ASCII goes as it was written: a signed URL must not change.
_AS_WRITTEN = "!$%&'()*+,/:;=?@[]^|"


class Client:
    """Holds one answer open at a time."""

    def __init__(self, network: Network, mirror: Url | None) -> None:
        self._environ = network.environ
        self._tls = tls_context(network)
        self._logins = Logins(network, mirror)
        self._pools: dict[Origin, httpcore.ConnectionPool] = {}
        self._open = ExitStack()

    def get(self, url: Url, headers: dict[str, str], stall_seconds: float) -> Answer:
        hop = url
        for _ in range(MAX_REDIRECTS + 1):
            answer = self._send(hop, url, headers, stall_seconds)
            if answer.status not in _REDIRECTS or "location" not in answer.headers:
                return answer
            try:
                hop = Url.parse(urljoin(hop.without_login(), answer.headers["location"]))
            except ValueError:
                raise _bad_redirect(hop, "to something that is not an HTTPS URL") from None
        raise _bad_redirect(url, f"more than the limit of {MAX_REDIRECTS} times")

    def close_answer(self) -> None:
        """If it was read to its end, its connection serves the next request."""
        self._open.close()

    def disconnect(self) -> None:
        """A pool never frees a proxy's tunnel whose handshake failed, and after ten it blocks."""
        self.close_answer()
        while self._pools:
            self._pools.popitem()[1].close()

    def _send(self, hop: Url, asked: Url, headers: dict[str, str], stall_seconds: float) -> Answer:
        self.close_answer()
        login = self._logins.for_hop(hop, asked)
        headers = _HEADERS | headers | ({"Authorization": login.header} if login else {})
        verbose.say(f"GET {hop}" + (f", with the login from {login.origin}" if login else ""))
        timeouts = dict.fromkeys(("connect", "read", "write"), stall_seconds)
        with faults.explained(hop, proxy_variable(hop.origin, self._environ)):
            address, host_header = _on_the_wire(hop)
            request = self._pool(hop.origin).stream(
                "GET",
                address,
                headers=[("Host", host_header), *((k, v.encode()) for k, v in headers.items())],
                extensions={"timeout": timeouts},
            )
            response = self._open.enter_context(request)
        verbose.say(f"{hop.origin[0]} answers {response.status}")
        found = {k.decode().lower(): v.decode(errors="replace") for k, v in response.headers}
        return Answer(hop, asked, login, response.status, found, _body(response, hop))

    def _pool(self, origin: Origin) -> httpcore.ConnectionPool:
        if origin not in self._pools:
            proxy = proxy_for(origin, self._environ, self._tls)
            self._pools[origin] = httpcore.ConnectionPool(ssl_context=self._tls, proxy=proxy)
        return self._pools[origin]


def _on_the_wire(url: Url) -> tuple[httpcore.URL, bytes]:
    """Return the URL in ASCII, and its Host header."""
    name, port = url.origin
    host = name.encode("idna")
    target = (url.parts.path or "/") + (f"?{url.parts.query}" if url.parts.query else "")
    address = httpcore.URL(scheme="https", host=host, port=port, target=quote(target, _AS_WRITTEN))
    header = (b"[%b]" % host if b":" in host else host) + (b"" if port == 443 else b":%d" % port)
    return address, header


def _body(response: httpcore.Response, url: Url) -> Iterator[bytes]:
    with faults.explained(url):
        yield from response.iter_stream()


def _bad_redirect(url: Url, how: str) -> Unavailable:
    return Unavailable("unavailable.redirect", f"{url} redirects {how}", "Correct the server.")
