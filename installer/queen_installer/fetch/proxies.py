"""`HTTPS_PROXY` and `NO_PROXY`. httpx's own reading ignores address ranges, or fails on them."""

import ssl
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import httpx

from queen_app.given import Given
from queen_installer.fetch.location import Origin, Url, require_encoded_login
from queen_installer.fetch.logins import basic_header
from queen_installer.system import verbose

_PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")


def proxy_variable(origin: Origin, environ: Mapping[str, str]) -> str | None:
    """Return the variable that names the proxy for this origin, if it has one."""
    exclusions = environ.get("no_proxy") or environ.get("NO_PROXY", "")
    if any(excludes(rule, origin) for rule in exclusions.replace(",", " ").split()):
        return None
    return next((name for name in _PROXY_VARIABLES if environ.get(name, "").strip()), None)


def proxy_for(
    origin: Origin, environ: Mapping[str, str], tls: ssl.SSLContext
) -> httpx.Proxy | None:
    if (name := proxy_variable(origin, environ)) is None:
        return None
    verbose.say(f"{origin[0]} is reached through the proxy in {name}")
    return Given(environ[name].strip(), name).parsed(lambda text: _proxy(text, tls))


def _proxy(text: str, tls: ssl.SSLContext) -> httpx.Proxy:
    text = text if "://" in text else f"http://{text}"
    require_encoded_login(text)
    try:
        url = Url(urlsplit(text))
        if url.parts.scheme in ("http", "https") and all(url.origin):
            # httpx would read the login as UTF-8, and a password may be any bytes.
            headers = {"Proxy-Authorization": basic_header(*url.login)} if url.login else {}
            context = tls if url.parts.scheme == "https" else None
            return httpx.Proxy(url.without_login(), ssl_context=context, headers=headers)
    except (ValueError, httpx.InvalidURL):
        pass  # Its text can quote the password.
    raise ValueError("it is not the URL of an http:// or https:// proxy")


def tunnel_extensions(origin: Origin) -> dict[str, Any]:
    """httpx asks a proxy for `::1:443`, where HTTP wants `[::1]:443`.

    Its `target` extension would rename the GET as well. Its `trace` extension shows each request
    before it is sent, so the CONNECT alone can be corrected.
    """
    host, port = origin
    authority = f"[{host}]:{port}".encode()

    def add_brackets(event: str, info: dict[str, Any]) -> None:
        if event == "http11.send_request_headers.started" and info["request"].method == b"CONNECT":
            request = info["request"]
            request.url.target = authority
            request.headers = [(k, authority if k == b"Host" else v) for k, v in request.headers]

    return {"trace": add_brackets} if ":" in host else {}


def excludes(rule: str, origin: Origin) -> bool:
    """A rule is `*`, a domain with its subdomains, an address or a range, with an optional port."""
    host, port = origin
    rule = rule.lower().removesuffix(f":{port}").strip("[]")
    try:
        return ip_address(host) in ip_network(rule, strict=False)
    except ValueError:
        domain = rule.lstrip("*.").rstrip(".")
        return rule == "*" or f".{host.rstrip('.')}".endswith(f".{domain}")
