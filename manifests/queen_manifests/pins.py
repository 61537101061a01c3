"""Where an app names its engine's version, and the pin in Queen's PHP client."""

import re

from queen_manifests import limits
from queen_manifests.errors import SettingsError
from queen_manifests.php_tokens import PHP_COMMENT, PHP_TEXT
from queen_manifests.values import Version

LOCK_NAME = "queen-supervisor.lock"
CLIENT = "queen-mq/php-client"
CLIENT_PIN_FILE = "src/Laravel/Supervisor/Binary/SupervisorBinary.php"
_PIN = r"\bconst\s+(?:string\s+)?VERSION\s*=\s*'(?P<pin>[^']*)'\s*;"


def client_pin(php: bytes, where: str) -> Version:
    """Read the client's `VERSION` constant as text. The PHP is never run."""
    try:
        if len(php) > limits.PHP:
            raise ValueError(limits.too_large("it", limits.PHP))
        matches = re.finditer(f"(?sx){PHP_COMMENT}|{PHP_TEXT}|{_PIN}", php.decode("latin-1"))
        found = [match["pin"] for match in matches if match["pin"] is not None]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} single-quoted VERSION constants, not one")
        return Version(found[0])
    except ValueError as error:
        raise SettingsError(
            "settings.client_pin",
            f"cannot read the engine's version from {where}: {error}",
            "Run `composer install`, or name the version in QUEEN_SUPERVISOR_VERSION.",
        ) from None
