"""One GET over HTTPS, through its redirects.

Each request is built here and sent as it is, so httpx adds no cookie and no login. Left to follow
redirects, it would go on to plain HTTP, and read each redirect's body whole.
"""

from __future__ import annotations

from collections.abc import Iterator

import httpx

from queen_installer.fetch import faults
from queen_installer.fetch.answer import Answer
from queen_installer.fetch.location import Origin, Url
from queen_installer.fetch.logins import Logins
from queen_installer.fetch.network import Network
from queen_installer.fetch.proxies import proxy_for, proxy_variable, tunnel_extensions
from queen_installer.fetch.tls import tls_context
from queen_installer.system import verbose
from queen_manifests.errors import Unavailable

MAX_REDIRECTS = 5
# With any other encoding, the bytes that we hash might not be the bytes that are stored.
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "queen-installer"}


class Client:
    """Holds one answer open at a time."""

    def __init__(self, network: Network, mirror: Url | None) -> None:
        self._environ = network.environ
        self._tls = tls_context(network)
        self._logins = Logins(network, mirror)
        self._clients: dict[Origin, httpx.Client] = {}
        self._open: httpx.Response | None = None

    def get(self, url: Url, headers: dict[str, str], stall_seconds: float) -> Answer:
        hop = url
        for _ in range(MAX_REDIRECTS + 1):
            self.close_answer()
            login = self._logins.for_hop(hop, url)
            verbose.say(f"GET {hop}" + (f", with the login from {login.origin}" if login else ""))
            sent = _HEADERS | headers | ({"Authorization": login.header} if login else {})
            response = self._open = self._send(hop, sent, stall_seconds)
            verbose.say(f"{hop.origin[0]} answers {response.status_code}")
            if response.next_request is None:
                body = _body(response, hop)
                return Answer(hop, url, login, response.status_code, response.headers, body)
            # Only its URL: that request would carry our login on, and the server's cookies.
            hop = _next_hop(hop, response.url, response.next_request.url)
        raise _bad_redirect(url, f"more than the limit of {MAX_REDIRECTS} times")

    def close_answer(self) -> None:
        """If it was read to its end, its connection serves the next request."""
        if self._open is not None:
            self._open.close()

    def disconnect(self) -> None:
        """httpx never frees a proxy's tunnel whose handshake failed, and blocks on a full pool."""
        self.close_answer()
        while self._clients:
            self._clients.popitem()[1].close()

    def _send(self, url: Url, headers: dict[str, str], stall_seconds: float) -> httpx.Response:
        timeout = {"timeout": httpx.Timeout(stall_seconds).as_dict()}
        with faults.explained(url, proxy_variable(url.origin, self._environ)):
            request = httpx.Request(
                "GET",
                url.without_login(),
                headers=httpx.Headers(headers, encoding="utf-8"),  # An ETag need not be ASCII.
                extensions=timeout | tunnel_extensions(url.origin),
            )
            return self._client_for(url.origin).send(request, stream=True)

    def _client_for(self, origin: Origin) -> httpx.Client:
        if origin not in self._clients:
            self._clients[origin] = httpx.Client(
                verify=self._tls,
                proxy=proxy_for(origin, self._environ, self._tls),
                trust_env=False,
                event_hooks={"response": [_refuse_a_bad_redirect]},
            )
        return self._clients[origin]


def _next_hop(hop: Url, sent: httpx.URL, location: httpx.URL) -> Url:
    """httpx writes a host name in ASCII. A login belongs to the name as the user wrote it."""
    parts = Url.parse(str(location)).parts
    return Url(parts._replace(netloc=hop.parts.netloc) if location.netloc == sent.netloc else parts)


def _refuse_a_bad_redirect(response: httpx.Response) -> None:
    """As a hook, this runs before httpx can report a malformed Location as a broken connection."""
    if response.has_redirect_location:
        try:
            Url.parse(str(response.url.join(response.headers["location"])))
        except (ValueError, httpx.InvalidURL):
            url = Url.parse(str(response.url))
            raise _bad_redirect(url, "to something that is not an HTTPS URL") from None


def _body(response: httpx.Response, url: Url) -> Iterator[bytes]:
    # Not iter_bytes(), which would unzip a stored .tar.gz that is labelled gzip, with no limit.
    with faults.explained(url):
        yield from response.iter_raw()


def _bad_redirect(url: Url, how: str) -> Unavailable:
    hint = "Check the URL. If it is right, the server's redirect must be corrected."
    return Unavailable("unavailable.redirect", f"{url} redirects {how}", hint)
