"""Where an app names its engine's version, and the pin in Queen's PHP client."""

import re

from queen_manifests import limits
from queen_manifests.errors import SettingsError
from queen_manifests.values import Version

LOCK_NAME = "queen-supervisor.lock"
CLIENT = "queen-mq/php-client"
CLIENT_PIN_FILE = "src/Laravel/Supervisor/Binary/SupervisorBinary.php"

# Comments and strings are matched only to step over them.
_PHP = (
    rb"(?s)\bconst\s+(?:string\s+)?VERSION\s*=\s*'([^']*)'\s*;"
    rb"|(?://|#)[^\r\n]*|/\*.*?(?:\*/|\Z)"
    rb"""|'(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?"""
)


def client_pin(php: bytes, where: str) -> Version:
    """Read the client's `VERSION` constant as text. The PHP is never run."""
    try:
        if len(php) > limits.PHP:
            raise ValueError(limits.too_large("it", limits.PHP))
        found = [pin for pin in re.findall(_PHP, php) if pin]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} single-quoted VERSION constants, not one")
        return Version(found[0].decode("ascii", "replace"))
    except ValueError as error:
        raise SettingsError(
            "settings.client_pin",
            f"cannot read the engine's version from {where}: {error}",
            "Run `composer install`, or name the version in QUEEN_SUPERVISOR_VERSION.",
        ) from None
