"""The installer's settings, and the typed configuration that a command builds from them.

Nothing below the commands' own workflows looks a setting up: it is given these values.
"""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Callable

from queen_app.given import Given, Place, Setting
from queen_app.settings import APP_DIR, INSTALL_PATH, PIN, VERSION, Settings
from queen_installer.fetch.location import Url, locate
from queen_installer.fetch.network import Network
from queen_installer.fetch.source import Places
from queen_installer.system.inputs import CALLERS_NETRC, is_held, read_named_file, seconds
from queen_installer.trust.policy import Policy, TrustRoot
from queen_installer.trust_root import RootChoice
from queen_manifests import limits
from queen_manifests.manifest import QUEEN_IDENTITY, QUEEN_ISSUER
from queen_manifests.signer import Signer
from queen_manifests.values import Version
from queen_manifests.wanted import Wanted

LOCK_SECONDS = 120.0

BASE_URL = Setting(
    "base_url",
    str,
    "URL|DIR",
    "Where the engine release's files are. {version} is filled in.",
    variable="RELEASE_BASE_URL",
    config_key="supervisor_binary.release_base_url",
)
MANIFEST = Setting(
    "manifest",
    str,
    "URL|FILE",
    "The engine release's manifest. Default: at --base-url.",
    config_key="supervisor_binary.manifest",
)
BUNDLE = Setting(
    "bundle",
    str,
    "URL|FILE",
    "The manifest's signature. Default: at --base-url, or next to the manifest.",
)
ARCHIVE = Setting(
    "archive",
    str,
    "URL|FILE",
    "The engine's archive. Default: at --base-url, or next to the manifest.",
)
KEY = Setting("key", str, "FILE", "Trust a manifest signed by this P-256 public key.")
IDENTITY = Setting(
    "certificate_identity", str, "ID", "The keyless signer. Default: Queen's release workflow."
)
ISSUER = Setting(
    "certificate_oidc_issuer", str, "URL", "The signer's issuer. Default: GitHub Actions."
)
TRUSTED_ROOT = Setting(
    "trusted_root", str, "FILE", "Sigstore's trust root. Default: the newest one on this host."
)
TUF_URL = Setting(
    "tuf_url", Url.parse, "URL", "The TUF repository with the trust root. Default: Sigstore's."
)
TUF_ROOT = Setting("tuf_root", str, "FILE", "A recent root.json of a private TUF repository.")
CA_BUNDLE = Setting(
    "ca_bundle", str, "FILE", "Certificate authorities for HTTPS. Default: the system's."
)
CLIENT_CERT = Setting("client_cert", str, "FILE", "A client certificate for HTTPS.")
CLIENT_KEY = Setting("client_key", str, "FILE", "Its key, if that is in another file.")
MIRROR_TOKEN = Setting("mirror_token", str, "TOKEN", "A bearer token for the mirror.")
TIMEOUT = Setting(
    "timeout", seconds, "SECONDS", "A hard limit for each download, retries included."
)
CACHE_DIR = Setting(
    "cache_dir", str, "DIR", "Where downloads are kept. Default: the user's cache folder."
)

APP = (APP_DIR, INSTALL_PATH, VERSION)
SOURCE = (BASE_URL, MANIFEST, BUNDLE, ARCHIVE)
SIGNER = (KEY, IDENTITY, ISSUER, TRUSTED_ROOT)
NETWORK = (CA_BUNDLE, CLIENT_CERT, CLIENT_KEY, TIMEOUT)
FILES = (KEY, TRUSTED_ROOT, TUF_ROOT, CA_BUNDLE, CLIENT_CERT, CLIENT_KEY)
# All that an offline proof uses, and all that a download does.
TRUST = (PIN, *SIGNER, TUF_ROOT)
RELEASE = (*SOURCE, *TRUST, TUF_URL, *NETWORK)


def network(settings: Settings, warn: Callable[[str], None]) -> Network:
    timeout = settings.get(TIMEOUT)
    return Network(
        environ=settings.environ,
        timeout=timeout.value if timeout else None,
        ca_bundle=settings.get(CA_BUNDLE),
        client_cert=settings.get(CLIENT_CERT),
        client_key=settings.get(CLIENT_KEY),
        token=settings.get(MIRROR_TOKEN),
        netrc=_netrc(settings),
        warn=warn,
    )


def lock_seconds(settings: Settings) -> float:
    """Return how long to wait for another process that is changing an install tree."""
    timeout = settings.get(TIMEOUT)
    return timeout.value if timeout else LOCK_SECONDS


def places(settings: Settings, version: Version) -> Places:
    found = (settings.get(setting) for setting in SOURCE)
    return Places(*(locate(given, version) if given else None for given in found))


def policy(settings: Settings, wanted: Wanted) -> Policy:
    key, identity, issuer = map(settings.get, (KEY, IDENTITY, ISSUER))
    if key and (other := identity or issuer):
        raise key.invalid(f"it cannot be combined with {other.origin}", "Give one signer.")
    if key:
        return Policy.of_key(wanted, _public_key_der(key))
    name = (identity.value if identity else QUEEN_IDENTITY).replace("{version}", wanted.version)
    signer = Signer.keyless(name, issuer.value if issuer else QUEEN_ISSUER)
    return Policy(wanted, signer, is_named=bool(identity or issuer))


def root_choice(settings: Settings) -> RootChoice:
    if key := settings.get(KEY):  # A key's signature needs no trust root.
        for root in filter(None, map(settings.given, (TRUSTED_ROOT, TUF_URL, TUF_ROOT))):
            if root.source is Place.OPTION:
                raise root.invalid(f"it is not used with {key.origin}", "Leave one of them out.")
        return RootChoice()
    if named := settings.get(TRUSTED_ROOT):
        return RootChoice(TrustRoot(named.path, read_named_file(named, limits.TRUST_ROOT)))
    return tuf_choice(settings)


def tuf_choice(settings: Settings) -> RootChoice:
    url, root = settings.get(TUF_URL), settings.get(TUF_ROOT)
    return RootChoice(
        None, url.value if url else None, read_named_file(root, limits.TRUST_ROOT) if root else None
    )


def _netrc(settings: Settings) -> Given[str] | None:
    """Return the netrc to use. Root's own serves only a source that root itself named."""
    if named := settings.environ.get("NETRC", "").strip():
        return Given(named, "NETRC")
    sources = (*SOURCE, TUF_URL)
    is_callers_source = all(settings.given(each) or not settings.get(each) for each in sources)
    if is_callers_source and is_held(callers := Given(CALLERS_NETRC, "netrc")):
        return callers
    own = os.path.expanduser("~/.netrc")
    return Given(own, "netrc") if os.path.isfile(own) and os.access(own, os.R_OK) else None


def _public_key_der(given: Given[str]) -> bytes:
    """bin/queen has no cryptography, and must still compare a key with the one in a lock."""
    pem = read_named_file(given, limits.KEY)
    found = re.findall(rb"-----BEGIN PUBLIC KEY-----([^-]+)-----END PUBLIC KEY-----", pem)
    try:
        if len(found) == 1 and (der := binascii.a2b_base64(found[0])):
            return der
    except binascii.Error:
        pass
    raise given.invalid(
        f"{given.path} must contain exactly one public key, in PEM format",
        "Name the public half of a P-256 key, such as cosign.pub.",
    )
