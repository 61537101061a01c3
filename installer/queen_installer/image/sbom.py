"""A CycloneDX SBOM of one installation, with what was just proved about it, and its origin.

It has no time, path or version of ours, so the same engine gives the same bytes.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from queen_installer.audit.chain import Proof
from queen_manifests import limits
from queen_manifests.receipt import BINARY_NAME

NAME = "queen-supervisor.cdx.json"
LIMIT = limits.MIB
_SIGNATURE = "queen:signature:"
# Whoever makes a trust root can sign under any name. Its path would differ from host to host.
_OTHER_ROOT = {"queen:trust_root": "not Sigstore's own"}
_REPOSITORY = "https://github.com/queen-mq/queen"
_LICENCE = "Apache-2.0"  # As the engine's Cargo.toml declares it.


def render(proof: Proof) -> bytes:
    facts = _signature(proof) | (_OTHER_ROOT if proof.release.trust_root else {})
    return _encode(_with_origin(_engine(proof, facts), proof))


def describes(data: bytes, proof: Proof) -> bool:
    """The signature may have been checked only then, or only now. If both, they must agree."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        entries = json.loads(data)["components"][0]["properties"]
        stated = {e["name"]: e["value"] for e in entries if e["name"].startswith(_SIGNATURE)}
        facts = stated and (_signature(proof) or stated)
        # Which trust root was used then cannot be checked now.
        was_other_root = any(entry["name"] in _OTHER_ROOT for entry in entries)
        engine = _engine(proof, facts | (_OTHER_ROOT if was_other_root else {}))
        # 0.2.0 wrote no origin.
        return data in (_encode(_with_origin(engine, proof)), _encode(engine))
    return False


def _signature(proof: Proof) -> dict[str, str]:
    if (signature := proof.release.signature) is None:
        return {}
    facts: dict[str, object] = {**signature.signer}
    if entry := signature.log_entry:
        facts |= {"log_id": entry.log_id, "log_index": entry.log_index}
    return {f"{_SIGNATURE}{name}": str(value) for name, value in facts.items()}


def _engine(proof: Proof, signature: Mapping[str, str]) -> dict[str, Any]:
    manifest, artifact = proof.release.manifest, proof.artifact
    system, _, processor = artifact.platform.partition("-")
    purl = f"pkg:generic/{BINARY_NAME}@{manifest.version}?arch={processor}&os={system}"
    facts = {
        "queen:target": artifact.target,
        "queen:source_commit": manifest.source_commit,
        "queen:manifest_sha256": proof.release.sha256,
        "queen:archive_sha256": artifact.sha256,
        **(signature or {"queen:signature": "not checked"}),
    }
    return {
        "type": "application",
        "bom-ref": purl,
        "name": BINARY_NAME,
        "version": manifest.version,
        "purl": purl,
        "hashes": _hashes(proof.binary_sha256),
        "pedigree": {"commits": [{"uid": manifest.source_commit}]},
        "externalReferences": [
            {
                "type": "distribution",
                "url": quote(artifact.url.partition("?")[0], safe=":/%"),
                "hashes": _hashes(artifact.sha256),
            }
        ],
        "properties": [{"name": name, "value": value} for name, value in facts.items()],
    }


def _with_origin(engine: dict[str, Any], proof: Proof) -> dict[str, Any]:
    """Add the licence, the repository and the supplier, who is not Queen for a private build."""
    url = proof.artifact.url
    is_queens = url.startswith(f"{_REPOSITORY}/releases/")
    return {
        **engine,
        # syft keeps a purl, but drops external references.
        "purl": f"{engine['purl']}&vcs_url={quote(f'git+{_REPOSITORY}', safe=':')}",
        "supplier": {"name": "Queen MQ" if is_queens else urlsplit(url).hostname},
        "licenses": [{"license": {"id": _LICENCE, "acknowledgement": "declared"}}],
        "externalReferences": [*engine["externalReferences"], {"type": "vcs", "url": _REPOSITORY}],
    }


def _encode(engine: dict[str, Any]) -> bytes:
    tool = {"type": "application", "name": "queen-supervisor-installer"}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(engine)).urn,
        "version": 1,
        "metadata": {"tools": {"components": [tool]}},
        "components": [engine],
        # The manifest does not list what the engine was built from.
        "compositions": [{"aggregate": "unknown", "dependencies": [engine["bom-ref"]]}],
    }
    return f"{json.dumps(document, indent=2)}\n".encode()


def _hashes(digest: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": digest}]
