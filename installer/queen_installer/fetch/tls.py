"""Which servers we believe, and how we prove who we are. Verification cannot be turned off."""

import os
import ssl

import truststore

from queen_app.given import Given
from queen_installer.fetch.network import Network
from queen_installer.system.inputs import openable, require_regular_if_apps


def tls_context(network: Network) -> ssl.SSLContext:
    certificate, key = network.client_cert, network.client_key
    for file in filter(None, (network.ca_bundle, certificate, key)):
        require_regular_if_apps(file)
    context = _authorities(network)
    if key and not certificate:
        raise key.invalid("a client key needs its certificate", "Add --client-cert.")
    if certificate:
        try:
            # The empty password makes an encrypted key an error, where OpenSSL would prompt.
            with openable(certificate) as chain, openable(key or certificate) as secret:
                context.load_cert_chain(chain, secret, password=b"")
        except OSError as error:
            raise certificate.invalid(
                f"cannot load the client certificate and its key: {error.strerror}",
                "Both must be PEM files, and the key must match the certificate and "
                "have no passphrase.",
            ) from None
    return context


def _authorities(network: Network) -> ssl.SSLContext:
    if bundle := network.ca_bundle:
        return _private_authorities(bundle, None)
    folder = network.environ.get("SSL_CERT_DIR", "").strip() or None
    if file := network.environ.get("SSL_CERT_FILE", "").strip():
        return _private_authorities(Given(file, "SSL_CERT_FILE"), folder)
    if folder:
        if not any(map(os.path.isdir, folder.split(":"))):
            raise Given(folder, "SSL_CERT_DIR").invalid(f"{folder} is not a folder")
        return ssl.create_default_context(capath=folder)
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _private_authorities(file: Given[str], folder: str | None) -> ssl.SSLContext:
    try:
        with openable(file) as path:
            return ssl.create_default_context(cafile=path, capath=folder)
    except OSError as error:
        raise file.invalid(
            f"cannot load certificates from {file.path}: {error.strerror}",
            "Name a PEM file of certificate authorities.",
        ) from None
