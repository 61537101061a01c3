"""Which Sigstore trust root to use. It never comes from a release's source."""

from __future__ import annotations

import json
import os
import re
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

from queen_host.files import sha256
from queen_host.folder import Folder
from queen_host.ownership import SUPERUSER
from queen_installer.system.home import own_folder
from queen_installer.trust.policy import TrustRoot
from queen_manifests import documents, limits
from queen_manifests.errors import BadSignature, QueenError, SettingsError

SIGSTORE_TUF_URL = "https://tuf-repo-cdn.sigstore.dev"
ROOT_NAME = "trusted_root.json"
STATE_NAME = "tuf.json"
STATE_LIMIT = 16 * limits.MIB
_held: dict[bytes | None, tuple[TrustRoot, int] | Exception | None] = {}


class TufState(NamedTuple):
    """What earlier refreshes saw, which is what lets TUF notice a rollback."""

    root_version: int
    metadata: dict[str, str]

    @classmethod
    def read(cls, kept: Folder) -> TufState:
        try:
            document = documents.load(kept.read(STATE_NAME, STATE_LIMIT), STATE_LIMIT)
            files = documents.as_object(document.get("metadata"), '"metadata"')
            metadata = {name: documents.field(files, name, str) for name in files}
            return cls(documents.field(document, "root_version", int), metadata)
        except FileNotFoundError:
            return cls(0, {})
        except ValueError as error:
            raise BadSignature(
                "signature.trust_root",
                f"cannot use {kept.path}/{STATE_NAME}: {error}",
                "Remove that file and run `queen trust-update`.",
            ) from None

    def encode(self) -> bytes:
        return documents.dump(self._asdict())


def hold(tuf_root: bytes | None) -> None:
    """Read this user's refreshed root now, so that no later home folder has a say."""
    try:
        _held[tuf_root] = _refreshed_root(tuf_root)
    except (QueenError, OSError) as error:  # Only a command that needs the root fails for it.
        _held[tuf_root] = error


def newest_root(tuf_root: bytes | None) -> TrustRoot:
    """Return the newer of sigstore's shipped root and the last one that was refreshed."""
    refreshed = _held[tuf_root] if tuf_root in _held else _refreshed_root(tuf_root)
    if isinstance(refreshed, Exception):
        raise refreshed
    if tuf_root is not None:
        if refreshed is None:
            message = "no trust root was fetched from your own TUF repository yet"
            raise SettingsError("settings.invalid", message, "Run `queen trust-update`.")
        return refreshed[0]
    shipped = TrustRoot(
        "the trust root that came with this tool", shipped_files()[ROOT_NAME], is_sigstores=True
    )
    candidates = [refreshed, (shipped, tuf_version(shipped_files()["root.json"]))]
    return max(filter(None, candidates), key=_age_rank)[0]


def _age_rank(candidate: tuple[TrustRoot, int]) -> tuple[int, bytes]:
    """A root has no date of its own. Rank it by its TUF root, then its newest key change."""
    root, version = candidate
    return version, max(re.findall(rb'"(?:start|end)"\s*:\s*"([^"]+)"', root.data), default=b"")


def bootstrap_root(tuf_root: bytes | None) -> bytes:
    """Return the TUF root that every refresh must descend from."""
    return shipped_files()["root.json"] if tuf_root is None else tuf_root


def tuf_version(root_json: bytes) -> int:
    return int(json.loads(root_json)["signed"]["version"])


def cache_path(tuf_root: bytes | None) -> str | None:
    """Each TUF root has its own folder, so a private one cannot stand in for Sigstore's."""
    name = "sigstore" if tuf_root is None else sha256(tuf_root)[:32]
    folder = own_folder("data")
    return os.path.join(folder, name) if folder else None


def open_cache(path: str) -> Folder:
    return Folder(path, SUPERUSER | {os.geteuid()})


def _refreshed_root(tuf_root: bytes | None) -> tuple[TrustRoot, int] | None:
    path = cache_path(tuf_root)
    if path is None or not os.path.lexists(f"{path}/{ROOT_NAME}"):
        return None
    with open_cache(path) as kept:
        data = kept.read(ROOT_NAME, limits.TRUST_ROOT)
        root = TrustRoot(f"{path}/{ROOT_NAME}", data, is_sigstores=tuf_root is None)
        return root, TufState.read(kept).root_version


@cache
def shipped_files() -> dict[str, bytes]:
    from importlib import resources  # An install under a lock or a pin needs no trust root.

    store = resources.files("sigstore") / "_store" / quote(SIGSTORE_TUF_URL, safe="")
    return {name: (store / name).read_bytes() for name in (ROOT_NAME, "root.json")}
