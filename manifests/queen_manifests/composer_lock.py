"""The engine that goes with the PHP client named in `composer.lock`."""

from __future__ import annotations

from queen_manifests import documents, limits
from queen_manifests.errors import SettingsError, UnknownClient, quoted
from queen_manifests.pins import CLIENT
from queen_manifests.values import Version

# The first and last client, and the engine that they pin.
_ENGINES = (
    ((1, 7, 0), (1, 7, 0), "0.4.0"),
    ((1, 8, 0), (1, 8, 0), "0.5.0"),
    ((1, 9, 0), (2, 0, 0), "0.6.0"),
    ((2, 1, 0), (2, 2, 0), "0.7.0"),
    ((2, 3, 0), (2, 4, 2), "0.8.0"),
    ((2, 4, 3), (2, 6, 0), "0.8.1"),
    ((2, 7, 0), (2, 9, 0), "0.9.0"),
    ((2, 10, 0), (2, 10, 0), "0.10.0"),
)


def engine_for(data: bytes, where: str) -> Version | None:
    """Return None if the app does not use the client. An unknown client is never guessed at."""
    try:
        client = _client_version(documents.load(data, limits.COMPOSER_LOCK))
    except ValueError as error:
        raise SettingsError(
            "settings.composer_lock",
            f"cannot use {where}: {error}",
            "Restore it from version control, or name the version in QUEEN_SUPERVISOR_VERSION.",
        ) from None
    if client is None:
        return None
    try:
        numbers = Version(client.removeprefix("v")).numbers()
    except ValueError:
        numbers = ()  # A branch or a pre-release, which is in no range.
    for first, last, engine in _ENGINES:
        if first <= numbers <= last:
            return Version(engine)
    raise UnknownClient(
        "settings.unknown_client",
        f"{where} has {CLIENT} {quoted(client)}, whose engine is not known here",
        "Run `composer install` first, or name the version in QUEEN_SUPERVISOR_VERSION.",
    )


def _client_version(document: documents.Document) -> str | None:
    for section in ("packages", "packages-dev"):
        if document.get(section) is None:
            continue
        for entry in documents.field(document, section, list):
            package = documents.as_object(entry, "a package")
            if package.get("name") == CLIENT:
                return documents.field(package, "version", str)
    return None
