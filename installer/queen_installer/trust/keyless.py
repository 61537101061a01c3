"""Check a keyless bundle with sigstore-python, offline.

sigstore raises many kinds of error on malformed input, so any exception at all is a refusal.
"""

import json
import logging
from base64 import b64decode
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from cryptography import x509
from sigstore.errors import VerificationError
from sigstore.models import Bundle, TrustedRoot
from sigstore.verify import Verifier
from sigstore.verify.policy import Identity
from sigstore_models.trustroot import v1 as trustroot

from queen_installer.trust.bundle import (
    LogEntry,
    Signature,
    invalid,
    is_keyed,
    load_bundle,
    malformed,
)
from queen_installer.trust.policy import TrustRoot
from queen_manifests.errors import BadSignature, QueenError, UnknownRoot, WrongSigner, quoted
from queen_manifests.signer import Signer

# Fulcio's extensions with plain text in them.
_ISSUER = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.1")
_COMMIT = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.3")

logging.getLogger("sigstore").addHandler(logging.NullHandler())


def verify_keyless(data: bytes, bundle: bytes, signer: Signer, root: TrustRoot) -> Signature:
    document = load_bundle(bundle)
    if is_keyed(document):
        raise WrongSigner(
            "signature.signer",
            f"the bundle is signed by a key, not by {signer}",
            "If you trust its publisher, give their public key with --key.",
        )
    try:
        parsed = Bundle.from_json(json.dumps(document))
        entry = _log_entry(parsed)
    except Exception as error:
        raise malformed(quoted(str(error))) from None
    try:
        verifier_for(root).verify_artifact(data, parsed, _ExpectedSigner(signer))
        commit = _claim(parsed.signing_certificate, _COMMIT)
        return Signature(bundle, signer, entry, commit, None if root.is_sigstores else root.name)
    except WrongSigner:
        raise
    except Exception as error:
        _require_clock(parsed.signing_certificate)
        if isinstance(error, QueenError):
            raise
        if lacking := _lacking_in(root, parsed.signing_certificate, entry):
            raise UnknownRoot(
                "signature.unknown_log",
                f"the signature cannot be checked, because {root.name} may be out of date: "
                f"it lacks {lacking}",
                "Run `queen trust-update`. Behind an air gap, run it outside with --output and "
                "pass that file as --trusted-root.",
            ) from None
        raise invalid(data, bundle, quoted(str(error))) from None


class _ExpectedSigner:
    """sigstore's identity policy, with an error that names both signers."""

    def __init__(self, signer: Signer) -> None:
        self._signer = signer

    def verify(self, cert: x509.Certificate) -> None:
        try:
            Identity(identity=self._signer["identity"], issuer=self._signer["issuer"]).verify(cert)
        except VerificationError:
            names = cert.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            found = ", ".join(str(name.value) for name in names)
            raise WrongSigner(
                "signature.signer",
                f"the bundle's signer is {quoted(found)} (issuer "
                f"{quoted(_claim(cert, _ISSUER) or '')}), not {self._signer}",
                "Do not use this copy, unless you trust that signer and name it with "
                "--certificate-identity and --certificate-oidc-issuer.",
            ) from None


def verifier_for(root: TrustRoot) -> Verifier:
    try:
        # Not Verifier.production(), which writes under HOME and trusts that cache unchecked.
        return Verifier(trusted_root=TrustedRoot(trustroot.TrustedRoot.from_json(root.data)))
    except Exception as error:
        raise BadSignature(
            "signature.trust_root",
            f"{root.name} is not a usable trust root: {quoted(str(error))}",
            "Get a new one with `queen trust-update`, and do not edit it.",
        ) from None


def _require_clock(cert: x509.Certificate) -> None:
    """sigstore passes over each key whose time has not come yet by this host's clock."""
    now, signed = datetime.now(timezone.utc), cert.not_valid_before_utc
    if now < signed - timedelta(hours=1):
        raise BadSignature(
            "signature.clock",
            f"the signature cannot be checked: it is dated {signed:%Y-%m-%d %H:%M} UTC, and this "
            f"host's clock says {now:%Y-%m-%d %H:%M} UTC",
            "Set the clock. If it is right, do not use this copy.",
        ) from None


def _lacking_in(root: TrustRoot, cert: x509.Certificate, entry: LogEntry) -> str | None:
    """Sigstore adds keys over time. This only explains a failure, and never decides anything."""
    known = trustroot.TrustedRoot.from_json(root.data)
    if entry.log_id not in (log.log_id.key_id.hex() for log in known.tlogs):
        return f"the signature's log ({entry.log_id[:16]})"
    with suppress(Exception):
        stamps = cert.extensions.get_extension_for_class(
            x509.PrecertificateSignedCertificateTimestamps
        )
        if not {stamp.log_id for stamp in stamps.value} & {
            log.log_id.key_id for log in known.ctlogs
        }:
            return "the certificate's log"
    for authority in known.certificate_authorities:
        for issuer in authority.cert_chain.certificates:
            with suppress(Exception):
                cert.verify_directly_issued_by(x509.load_der_x509_certificate(issuer.raw_bytes))
                return None
    return "the certificate's authority"


def _log_entry(bundle: Bundle) -> LogEntry:
    """Read it from what sigstore parsed, so that we report the entry that it checks."""
    (entry,) = json.loads(bundle.to_json())["verificationMaterial"]["tlogEntries"]
    # Only an entry with a promise has a time that the log signed.
    time = int(entry["integratedTime"]) if entry.get("inclusionPromise") else None
    return LogEntry(b64decode(entry["logId"]["keyId"]).hex(), int(entry["logIndex"]), time)


def _claim(cert: x509.Certificate, oid: x509.ObjectIdentifier) -> str | None:
    for extension in cert.extensions:
        if extension.oid == oid:
            return str(extension.value.value.decode("utf-8", "replace"))
    return None
