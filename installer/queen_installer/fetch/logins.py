"""Which request carries which secret. A secret goes to its own origin and to no other."""

import netrc
import os
from base64 import b64encode

from queen_app.given import Given
from queen_installer.fetch.location import Url
from queen_installer.fetch.network import Network


class Logins:
    def __init__(self, network: Network, mirror: Url | None) -> None:
        self._mirror_origin = mirror.origin if mirror else None
        self._mirror_login = _mirror_login(network, mirror) if mirror else None

    def headers(self, hop: Url, asked: Url) -> dict[str, str]:
        """Return the headers for one step of a request that began at `asked`."""
        if asked.login and hop.origin == asked.origin:
            return {"Authorization": _basic(*asked.login)}
        if self._mirror_login and hop.origin == self._mirror_origin:
            return {"Authorization": self._mirror_login}
        return {}


def _mirror_login(network: Network, mirror: Url) -> str | None:
    if token := network.token:
        if not (token.value.isascii() and token.value.isprintable()):
            raise token.invalid("the token holds a character that a header cannot carry")
        return f"Bearer {token.value}"
    named = network.environ.get("NETRC", "").strip()
    path = named or os.path.expanduser("~/.netrc")
    if not named and not os.access(path, os.R_OK):
        return None
    try:
        entry = netrc.netrc(path).authenticators(mirror.origin[0])
    except OSError as error:
        raise Given(path, "netrc").invalid(f"cannot read {path}: {error.strerror}") from None
    except (netrc.NetrcParseError, UnicodeError):
        # Not the parser's own message, which can quote a password.
        reason = f"{path} is not in netrc format (plain text, no byte-order mark)"
        raise Given(path, "netrc").invalid(reason) from None
    return _basic(entry[0], entry[2]) if entry else None


def _basic(user: str, password: str) -> str:
    return "Basic " + b64encode(f"{user}:{password}".encode()).decode()
