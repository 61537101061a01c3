"""Find a host's login in a netrc file, as curl does.

The standard library's parser refuses files that curl reads, for a comment after a blank line, a
word that it does not know, or a byte that is not UTF-8. Nothing here is an error, so a fault in
another host's entry cannot stop a download.
"""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

_WORD = re.compile(rb'"((?:[^"\\]|\\.)*)"|\S+')
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_TAKE_A_VALUE = (b"machine", b"login", b"user", b"password", b"account")


def login_for(host: str, data: bytes) -> tuple[bytes, bytes] | None:
    """Return the user and password of the host's first entry, or else of the default one."""
    own: dict[bytes, bytes] = {}
    default: dict[bytes, bytes] = {}
    entry: dict[bytes, bytes] = {}
    for keyword, value in _statements(data.removeprefix(BOM_UTF8)):
        if keyword == b"machine":
            entry = own if value.lower() == host.encode() and not own else {}
        elif keyword == b"default":
            entry = {} if default else default
        elif keyword != b"account":
            entry[b"login" if keyword == b"user" else keyword] = value
    found = own or default
    return (found.get(b"login", b""), found.get(b"password", b"")) if found else None


def _statements(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    keyword, in_macro = b"", False
    for line in data.splitlines():
        if in_macro:  # It runs to a blank line.
            in_macro = bool(line.strip())
            continue
        if line.lstrip().startswith(b"#"):
            continue
        for match in _WORD.finditer(line):
            word = match[0].lower()
            if keyword:
                yield keyword, match[0] if match[1] is None else _unescaped(match[1])
                keyword = b""
            elif word.startswith(b"#") or (in_macro := word == b"macdef"):
                break
            elif word == b"default":
                yield word, b""
            elif word in _TAKE_A_VALUE:
                keyword = word


def _unescaped(text: bytes) -> bytes:
    return re.sub(rb"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text)
