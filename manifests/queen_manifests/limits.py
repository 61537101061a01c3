"""The most that is read of anything, in bytes unless the name says otherwise."""

KIB = 1024
MIB = 1024 * KIB

MANIFEST = RECEIPT = LOCK = KEY = 64 * KIB
BUNDLE = TRUST_ROOT = DOTENV = COMPOSER_JSON = PHP = LAUNCHER = MIB
COMPOSER_LOCK = 8 * MIB
ARCHIVE = BINARY = 256 * MIB
ARCHIVE_MEMBERS = 32
EXTENDED_HEADER = 16 * KIB


def too_large(what: str, limit: int) -> str:
    size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
    return f"{what} is larger than the limit of {size}"
