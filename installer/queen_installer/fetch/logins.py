"""Which request carries which secret. A secret goes to its own origin and to no other."""

from __future__ import annotations

from base64 import b64encode
from typing import NamedTuple

from queen_installer.fetch import netrc
from queen_installer.fetch.location import Url
from queen_installer.fetch.network import Network
from queen_installer.system.inputs import read_named_file
from queen_manifests import limits

NETRC_LIMIT = limits.MIB


class Login(NamedTuple):
    header: str
    origin: str  # where the user put it, for messages


class Logins:
    def __init__(self, network: Network, mirror: Url | None) -> None:
        self._mirror_origin = mirror.origin if mirror else None
        self._mirror_login = _mirror_login(network, mirror) if mirror else None

    def for_hop(self, hop: Url, asked: Url) -> Login | None:
        """Return the login for one step of a request that began at `asked`."""
        if asked.login and hop.origin == asked.origin:
            return Login(basic_header(*asked.login), "the URL")
        return self._mirror_login if hop.origin == self._mirror_origin else None


def _mirror_login(network: Network, mirror: Url) -> Login | None:
    if token := network.token:
        if not (token.value.isascii() and token.value.isprintable()):
            raise token.invalid("the token may contain only printable ASCII characters")
        return Login(f"Bearer {token.value}", token.origin)
    if not (file := network.netrc):
        return None
    entry = netrc.login_for(mirror.origin[0], read_named_file(file, NETRC_LIMIT))
    return Login(basic_header(*entry), file.path) if entry else None


def basic_header(user: bytes, password: bytes) -> str:
    return "Basic " + b64encode(user + b":" + password).decode()
