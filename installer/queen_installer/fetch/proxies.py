"""`HTTPS_PROXY` and `NO_PROXY`. httpx's own reading ignores address ranges."""

import ssl
from collections.abc import Mapping
from ipaddress import ip_address, ip_network

import httpx

from queen_app.given import Given
from queen_installer.fetch.location import Origin

_PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")


def proxy_for(
    origin: Origin, environ: Mapping[str, str], tls: ssl.SSLContext
) -> httpx.Proxy | None:
    name = next((name for name in _PROXY_VARIABLES if environ.get(name, "").strip()), None)
    exclusions = environ.get("no_proxy") or environ.get("NO_PROXY", "")
    if name is None or any(excludes(rule, origin) for rule in exclusions.replace(",", " ").split()):
        return None
    value = environ[name].strip()
    try:
        url = httpx.URL(value if "://" in value else f"http://{value}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) <= 65535:
            return httpx.Proxy(url, ssl_context=tls if url.scheme == "https" else None)
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise Given(value, name).invalid("it is not the URL of an http:// or https:// proxy")


def excludes(rule: str, origin: Origin) -> bool:
    """A rule is `*`, a domain with its subdomains, an address or a range, with an optional port."""
    host, port = origin
    rule = rule.lower().removesuffix(f":{port}").strip("[]")
    try:
        return ip_address(host) in ip_network(rule, strict=False)
    except ValueError:
        domain = rule.lstrip("*.").rstrip(".")
        return rule == "*" or f".{host.rstrip('.')}".endswith(f".{domain}")
