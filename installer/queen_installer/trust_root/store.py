"""Which Sigstore trust root to use. It never comes from a release's source."""

from __future__ import annotations

import json
import os
import re
from base64 import b64decode
from importlib import resources
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import platformdirs

from queen_app.settings import Settings
from queen_host.files import sha256
from queen_host.folder import Folder
from queen_host.ownership import SUPERUSER
from queen_installer.fetch.reader import read_named_file
from queen_manifests import documents, limits
from queen_manifests.errors import BadSignature

SIGSTORE_TUF_URL = "https://tuf-repo-cdn.sigstore.dev"
ROOT_NAME = "trusted_root.json"
STATE_NAME = "tuf.json"
STATE_LIMIT = 16 * limits.MIB


class TrustRoot(NamedTuple):
    name: str
    path: str  # sigstore takes a trust root only by its path.
    data: bytes
    tuf_version: int = 0

    def log_ids(self) -> list[str]:
        return [b64decode(log["logId"]["keyId"]).hex() for log in json.loads(self.data)["tlogs"]]

    def age_rank(self) -> tuple[int, bytes]:
        """A root has no date of its own. Rank it by its TUF root, then its newest key change."""
        dates = re.findall(rb'"(?:start|end)"\s*:\s*"([^"]+)"', self.data)
        return self.tuf_version, max(dates, default=b"")


class TufState(NamedTuple):
    """What earlier refreshes saw, which is what lets TUF notice a rollback."""

    root_version: int
    metadata: dict[str, str]

    @classmethod
    def read(cls, cache: Folder) -> TufState:
        try:
            document = documents.load(cache.read(STATE_NAME, STATE_LIMIT), STATE_LIMIT)
            files = documents.as_object(document.get("metadata"), '"metadata"')
            metadata = {name: documents.field(files, name, str) for name in files}
            return cls(documents.field(document, "root_version", int), metadata)
        except FileNotFoundError:
            return cls(0, {})
        except ValueError as error:
            raise BadSignature(
                "signature.trust_root",
                f"cannot use {cache.path}/{STATE_NAME}: {error}",
                "Remove that file and run `queen trust-update`.",
            ) from None

    def encode(self) -> bytes:
        return documents.dump(self._asdict())


def current_root(settings: Settings) -> TrustRoot:
    if given := settings.get("trusted_root"):
        return TrustRoot(given.value, given.value, read_named_file(given, limits.TRUST_ROOT))
    refreshed = _refreshed_root(settings)
    if private := settings.get("tuf_root"):
        if refreshed is None:
            raise private.invalid("no trust root was fetched yet", "Run `queen trust-update`.")
        return refreshed
    shipped = TrustRoot(
        "the trust root shipped with sigstore",
        _shipped(ROOT_NAME),
        _read_shipped(ROOT_NAME),
        tuf_version(_read_shipped("root.json")),
    )
    return refreshed if refreshed and refreshed.age_rank() >= shipped.age_rank() else shipped


def bootstrap_root(settings: Settings) -> bytes:
    """Return the TUF root that every refresh must descend from."""
    private = settings.get("tuf_root")
    return read_named_file(private, limits.TRUST_ROOT) if private else _read_shipped("root.json")


def tuf_version(root_json: bytes) -> int:
    return int(json.loads(root_json)["signed"]["version"])


def cache_path(settings: Settings) -> str | None:
    """Each TUF root has its own folder, so a private one cannot stand in for Sigstore's."""
    name = sha256(bootstrap_root(settings))[:32] if settings.get("tuf_root") else "sigstore"
    try:
        path = os.path.join(platformdirs.user_data_dir("queen-supervisor-installer"), name)
    except RuntimeError:  # There is no home.
        return None
    # Under `sudo -E`, the home is someone else's: not to be believed, and not to be littered.
    home = next(folder for folder in Path(path).parents[1:] if os.path.exists(folder))
    return path if home.stat().st_uid in (0, os.geteuid()) else None


def open_cache(path: str) -> Folder:
    return Folder(path, SUPERUSER | {os.geteuid()})


def _refreshed_root(settings: Settings) -> TrustRoot | None:
    path = cache_path(settings)
    if path is None or not os.path.lexists(f"{path}/{ROOT_NAME}"):
        return None
    cache = open_cache(path)  # Stays open: the held path is good for as long as it does.
    data = cache.read(ROOT_NAME, limits.TRUST_ROOT)
    version = TufState.read(cache).root_version
    return TrustRoot(f"{path}/{ROOT_NAME}", cache.held_path(ROOT_NAME), data, version)


def _shipped(name: str) -> str:
    return str(resources.files("sigstore") / "_store" / quote(SIGSTORE_TUF_URL, safe="") / name)


def _read_shipped(name: str) -> bytes:
    with open(_shipped(name), "rb") as file:
        return file.read()
