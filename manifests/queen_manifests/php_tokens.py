"""PHP's comments, strings and other tokens. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Iterator

from queen_manifests import limits

MAX_TOKENS = 100_000

# Each runs to the end of the file if it is never closed, so that nothing is searched twice.
PHP_COMMENT = r"(?://|\#(?!\[)) (?:[^\r\n?]|\?(?!>))* | /\*.*?(?:\*/|\Z)"
PHP_TEXT = r"""<<<[ \t]*['"]?(?P<label>\w+) .*? (?:[\r\n][ \t]*(?P=label)\b|\Z)
    | '[^'\\]*(?:\\.[^'\\]*)*'? | "[^"\\]*(?:\\.[^"\\]*)*"? | \?>.*?(?:<\?|\Z)"""
_TOKEN = rf"(?sx) \s+ | {PHP_COMMENT} | ({PHP_TEXT} | \$?\w+ | => | .)"


def php_tokens(data: bytes) -> Iterator[str]:
    """Yield all that follows the opening tag but comments. Raises ValueError."""
    if len(data) > limits.PHP:
        raise ValueError(limits.too_large("it", limits.PHP))
    if b"\0" in data:
        raise ValueError("it holds NUL bytes, as UTF-16 does; save it as UTF-8")
    source = data.decode(errors="surrogateescape")
    code = re.split(r"(?i)<\?php\b", source, maxsplit=1)[-1]
    for count, token in enumerate(match[1] for match in re.finditer(_TOKEN, code) if match[1]):
        if count > MAX_TOKENS:
            raise ValueError(f"it has more than the limit of {MAX_TOKENS} tokens")
        yield token
