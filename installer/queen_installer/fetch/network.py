"""How this host reaches a server."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from queen_app.given import Given


class Network(NamedTuple):
    environ: Mapping[str, str]  # for the variables that are not ours: proxies and SSL_CERT_*
    timeout: float | None = None
    ca_bundle: Given[str] | None = None
    client_cert: Given[str] | None = None
    client_key: Given[str] | None = None
    token: Given[str] | None = None
    netrc: Given[str] | None = None
    warn: Callable[[str], None] = lambda _: None
