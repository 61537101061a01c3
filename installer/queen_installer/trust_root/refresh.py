"""Fetch Sigstore's trust root by TUF, through our own HTTP client."""

from __future__ import annotations

import logging
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tuf.api.exceptions import DownloadError, DownloadHTTPError, RepositoryError
from tuf.ngclient.fetcher import FetcherInterface
from tuf.ngclient.updater import Updater

from queen_installer.disk.output import OutputFolder
from queen_installer.fetch.location import NotFound, Url
from queen_installer.fetch.network import Network
from queen_installer.fetch.reader import Limit, Reader
from queen_installer.trust.keyless import verifier_for
from queen_installer.trust.policy import TrustRoot
from queen_installer.trust_root import RootChoice, store
from queen_installer.trust_root.store import ROOT_NAME, STATE_NAME, TufState
from queen_manifests import limits
from queen_manifests.errors import (
    AccessRefused,
    BadSignature,
    FileSystemError,
    QueenError,
    Unavailable,
    quoted,
)

_LIMIT = Limit("signature.too_large", limits.TRUST_ROOT)
_KEPT = re.compile(r"(timestamp|snapshot|targets|root_history/[0-9]+\.root)\.json")

logging.getLogger("tuf").addHandler(logging.NullHandler())


class Refreshed(NamedTuple):
    root: TrustRoot
    state: TufState

    def keep(self, choice: RootChoice) -> tuple[str, bool]:
        """Store it for later commands. Return where, and whether the trust root changed."""
        path = store.cache_path(choice.tuf_root)
        if path is None:
            message = "cannot store the trust root, because this user has no home folder of its own"
            raise FileSystemError("filesystem.no_home", message, "Set HOME, or use --output.")
        with OutputFolder.create(path) as folder, store.open_cache(path):
            # The root first: its recorded version must never be ahead of it.
            changed = folder.write(ROOT_NAME, self.root.data)
            folder.write(STATE_NAME, self.state.encode())
        return os.path.join(path, ROOT_NAME), changed


def refresh(choice: RootChoice, network: Network, seconds: float) -> Refreshed:
    """tuf works by path, so it gets a private scratch folder and never sees the kept files."""
    url = choice.tuf_url or Url.parse(store.SIGSTORE_TUF_URL)
    bootstrap = store.bootstrap_root(choice.tuf_root)
    with tempfile.TemporaryDirectory(prefix="queen-tuf-") as name:
        scratch = Path(name)
        (scratch / "root_history").mkdir()
        for file, text in _earlier_metadata(choice).items():
            if _KEPT.fullmatch(file):
                (scratch / file).write_bytes(text.encode())
        fetcher = _Fetcher(network, url, seconds)
        try:
            _update(scratch, fetcher, bootstrap)
        except (RepositoryError, DownloadError) as error:
            if isinstance(error.__cause__, QueenError):
                raise error.__cause__ from None
            if isinstance(error, DownloadHTTPError):
                message = f"{url} is not a complete TUF repository: {error}"
                raise Unavailable("unavailable.tuf", message, "Check --tuf-url.") from None
            raise BadSignature(
                "signature.tuf",
                f"the trust root from {url} failed verification: "
                f"{type(error).__name__}: {quoted(str(error))}",
                "Check this host's clock and the repository. The trust root was not changed.",
            ) from None
        files = {str(path.relative_to(scratch)): path for path in scratch.rglob("*.json")}
        metadata = {
            n: path.read_bytes().decode() for n, path in files.items() if _KEPT.fullmatch(n)
        }
        version = store.tuf_version(files["root.json"].read_bytes())
        data = files[ROOT_NAME].read_bytes()
    root = TrustRoot(f"{ROOT_NAME} from {url}", data, is_sigstores=choice.tuf_root is None)
    verifier_for(root)  # A root that this sigstore cannot read must not replace one that it can.
    return Refreshed(root, TufState(version, metadata))


def _update(scratch: Path, fetcher: _Fetcher, bootstrap: bytes) -> None:
    updater = Updater(str(scratch), "/", str(scratch), "/targets/", fetcher, bootstrap=bootstrap)
    target = updater.get_targetinfo(ROOT_NAME)
    if target is None:
        raise RepositoryError(f"it has no {ROOT_NAME}")
    updater.download_target(target)


def _earlier_metadata(choice: RootChoice) -> dict[str, str]:
    path = store.cache_path(choice.tuf_root)
    if path is None or not os.path.lexists(path):
        return {}
    with store.open_cache(path) as cache:
        return TufState.read(cache).metadata


class _Fetcher(FetcherInterface):
    """Takes paths within the repository, and gives all of them one deadline."""

    def __init__(self, network: Network, repository: Url, seconds: float) -> None:
        self._reader = Reader(network)
        self._repository = repository
        self._deadline = time.monotonic() + seconds

    def _fetch(self, url: str) -> Iterator[bytes]:
        self._reader.timeout = max(round(self._deadline - time.monotonic(), 1), 0.01)
        try:
            return iter([self._reader.read(self._repository.child(url.lstrip("/")), _LIMIT)])
        except NotFound:
            pass
        except AccessRefused:
            # Object stores answer 403 for the root after the last, and TUF allows for that.
            if not url.endswith(".root.json"):
                raise
        raise DownloadHTTPError(f"{url} was not found", 404)
