"""Where an app names its engine's version, and the pin in Queen's PHP client."""

from queen_manifests import limits
from queen_manifests.errors import SettingsError
from queen_manifests.values import Version

LOCK_NAME = "queen-supervisor.lock"
CLIENT = "queen-mq/php-client"
CLIENT_PIN_FILE = "src/Laravel/Supervisor/Binary/SupervisorBinary.php"

_DECLARATIONS = (b" const VERSION =", b" const string VERSION =")
_AS_SPACE = bytes.maketrans(b"{};]", b"    ")
# With all that may begin a string or a comment made "#", one search finds the next of them.
_AS_HASH = bytes.maketrans(b"'\"/", b"###")
_ENDS = {b"'": b"'", b'"': b'"', b"#": b"\n", b"//": b"\n", b"/*": b"*/"}


def client_pin(php: bytes, where: str) -> Version:
    """Read the client's `VERSION` constant as text. The PHP is never run."""
    try:
        if len(php) > limits.PHP:
            raise ValueError(limits.too_large("it", limits.PHP))
        pieces = _pieces(php)
        found = [
            pieces[at][1:-1] for at in range(1, len(pieces), 2) if _is_pin(*pieces[at - 1 : at + 2])
        ]
        if len(found) != 1:
            raise ValueError(f"it has {len(found)} single-quoted VERSION constants, not one")
        return Version(found[0].decode("ascii", "replace"))
    except ValueError as error:
        raise SettingsError(
            "settings.client_pin",
            f"cannot read the engine's version from {where}: {error}",
            "Run `composer install`, or name the version in QUEEN_SUPERVISOR_VERSION.",
        ) from None


def _is_pin(before: bytes, text: bytes, after: bytes) -> bool:
    words = before.translate(_AS_SPACE).replace(b"=", b" =").split()
    is_declared = b" ".join([b"", *words]).endswith(_DECLARATIONS)
    return is_declared and text.startswith(b"'") and after.lstrip().startswith(b";")


def _pieces(php: bytes) -> list[bytes]:
    """Cut PHP into code, then a string or comment, then code, and so on. `re` loads too slowly."""
    php = php.replace(b"\r", b"\n")
    for escape in (b"\\\\", b"\\'", b'\\"'):
        php = php.replace(escape, b"__")
    openers, at = php.translate(_AS_HASH), 0
    pieces: list[bytes] = []
    # A quote means nothing in a heredoc, so nothing is looked for after the first of those.
    while (start := openers.find(b"#", at)) >= 0 and b"<<<" not in php[at:start]:
        pair = php[start : start + 2]
        opener = pair if pair in _ENDS else pair[:1]
        closer = _ENDS.get(opener, b"")  # A lone slash ends at once.
        found = php.find(closer, start + len(opener))
        end = len(php) if found < 0 else found + len(closer)
        pieces += php[at:start], php[start:end]
        at = end
    return [*pieces, php[at:]]
