"""`HTTPS_PROXY` and `NO_PROXY`. The standard library's reading ignores address ranges."""

import ssl
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import httpcore

from queen_app.given import Given
from queen_installer.fetch.location import Origin, Url, require_encoded_login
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
) -> httpcore.Proxy | None:
    if (name := proxy_variable(origin, environ)) is None:
        return None
    verbose.say(f"{origin[0]} is reached through the proxy in {name}")
    return Given(environ[name].strip(), name).parsed(lambda text: _proxy(text, tls))


def _proxy(text: str, tls: ssl.SSLContext) -> httpcore.Proxy:
    text = text if "://" in text else f"http://{text}"
    require_encoded_login(text)
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname:
            host = parts.hostname.encode("idna")
            url = httpcore.URL(scheme=parts.scheme, host=host, port=parts.port, target="/")
            context = tls if parts.scheme == "https" else None
            return httpcore.Proxy(url, Url(parts).login, ssl_context=context)
    except ValueError:
        pass  # Its text can quote the password.
    raise ValueError("it is not the URL of an http:// or https:// proxy")


def excludes(rule: str, origin: Origin) -> bool:
    """A rule is `*`, a domain with its subdomains, an address or a range, with an optional port."""
    host, port = origin
    rule = rule.lower().removesuffix(f":{port}").strip("[]")
    try:
        return ip_address(host) in ip_network(rule, strict=False)
    except ValueError:
        domain = rule.lstrip("*.").rstrip(".")
        return rule == "*" or f".{host.rstrip('.')}".endswith(f".{domain}")
