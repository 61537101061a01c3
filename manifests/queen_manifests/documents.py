"""Strict JSON, shared by every document. Each fault is a ValueError that names its cause."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TypeVar

from queen_manifests import limits
from queen_manifests.errors import quoted

T = TypeVar("T")

Document = dict[str, object]


def load(data: bytes, limit: int, *, unique: bool = True) -> Document:
    if len(data) > limit:
        raise ValueError(limits.too_large("it", limit))
    pairs = _unique_keys if unique else None
    try:
        value = json.loads(
            data, object_pairs_hook=pairs, parse_float=_finite, parse_constant=_finite
        )
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        if b"<<<<<<<" in data:
            raise ValueError("it holds an unresolved merge conflict") from None
        raise ValueError(f"it is not JSON ({error})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return as_object(value, "it")


def dump(document: Document, *, indent: int | None = None) -> bytes:
    """Return the same bytes for the same document: ASCII, sorted keys, a final newline."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(document, sort_keys=True, indent=indent, separators=separators)
    return f"{text}\n".encode("ascii")


def as_object(value: object, what: str) -> Document:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a JSON object")
    return value


def field(document: Document, key: str, kind: type[T]) -> T:
    """Return a value of this type. `true` and `1.0` are not integers."""
    value = document.get(key)
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
        raise ValueError(f'"{key}" is missing or is not of type {kind.__name__}')
    return value


def text(document: Document, key: str, parse: Callable[[str], T]) -> T:
    value = field(document, key, str)
    try:
        return parse(value)
    except ValueError as error:
        raise ValueError(f'"{key}": {error}') from None


def optional_text(document: Document, key: str, parse: Callable[[str], T]) -> T | None:
    return None if document.get(key) is None else text(document, key, parse)


def require_schema_1(document: Document) -> None:
    if (found := field(document, "schema_version", int)) != 1:
        raise ValueError(f"its schema_version is {found}, and this program reads only 1")


def _unique_keys(pairs: list[tuple[str, object]]) -> Document:
    # Two readers may disagree on which of two equal keys counts.
    document: Document = {}
    for key, value in pairs:
        if key in document:
            raise ValueError(f"the key {quoted(key)} appears twice")
        document[key] = value
    return document


def _finite(number: str) -> float:
    if not abs(value := float(number)) < float("inf"):
        raise ValueError(f"{quoted(number)} is not a finite number")
    return value
