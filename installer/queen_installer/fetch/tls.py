"""Which servers we believe, and how we prove who we are. Verification cannot be turned off."""

import os
import ssl

from queen_app.settings import Setting, Settings


def tls_context(settings: Settings) -> ssl.SSLContext:
    context = _authorities(settings)
    certificate, key = settings.get("client_cert"), settings.get("client_key")
    if key and not certificate:
        raise key.invalid("a client key needs its certificate", "Add --client-cert.")
    if certificate:
        try:
            # The empty password makes an encrypted key an error, where OpenSSL would prompt.
            context.load_cert_chain(certificate.value, key.value if key else None, password=b"")
        except OSError as error:
            raise certificate.invalid(
                f"cannot load the client certificate and its key: {error.strerror}",
                "Name PEM files that belong together, the key unencrypted.",
            ) from None
    return context


def _authorities(settings: Settings) -> ssl.SSLContext:
    if bundle := settings.get("ca_bundle"):
        return _private_authorities(bundle, None)
    folder = settings.environ.get("SSL_CERT_DIR", "").strip() or None
    if file := settings.environ.get("SSL_CERT_FILE", "").strip():
        return _private_authorities(Setting(file, "SSL_CERT_FILE"), folder)
    if folder:
        if not any(map(os.path.isdir, folder.split(":"))):
            raise Setting(folder, "SSL_CERT_DIR").invalid(f"{folder} is not a folder")
        return ssl.create_default_context(capath=folder)
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _private_authorities(file: Setting, folder: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file.value, capath=folder)
    except OSError as error:
        raise file.invalid(
            f"cannot load certificates from {file.value}: {error.strerror}",
            "Name a PEM file of certificate authorities.",
        ) from None
