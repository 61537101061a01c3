"""Enough of PHP's grammar to find a value in a file that returns an array. Nothing is run.

Each fault is a ValueError. None repeats the file's text, which may hold secrets.
"""

from __future__ import annotations

import re
from functools import lru_cache

from queen_manifests.php_tokens import php_tokens

_INCLUDES = ("require", "require_once", "include", "include_once", "eval")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Brackets(list["str | Brackets"]):
    """What stands between a bracket and its match."""

    def __init__(self, opener: str) -> None:
        self.opener = opener


Tokens = list["str | Brackets"]


@lru_cache(maxsize=1)  # An install asks for several keys of the one file.
def _tokens(data: bytes) -> tuple[str, ...]:
    return tuple(php_tokens(data))


def may_set(data: bytes, key: str) -> bool:
    """Does the file name `key` outside a comment, or include other code, which might?"""
    named = re.compile(rf"\b{re.escape(key)}\b")
    return any(token.lower() in _INCLUDES or named.search(token) for token in set(_tokens(data)))


def parse(data: bytes) -> Tokens:
    tokens = _tokens(data)
    if not re.search(rb"(?i)<\?php\b", data):
        raise ValueError("it has no <?php tag")
    nest = [Brackets("")]
    for token in tokens:
        if token.startswith("?>"):
            break
        if token in _CLOSERS:
            nest[-1].append(group := Brackets(token))
            nest.append(group)
        elif token in _CLOSERS.values():
            if _CLOSERS.get(nest.pop().opener) != token:
                raise ValueError("its brackets do not match")
        else:
            nest[-1].append(token)
    if len(nest) > 1:
        raise ValueError("a bracket, string or comment in it is never closed")
    return nest[0]


def words(tokens: Tokens, *, in_functions: bool = True) -> list[str]:
    """Return every token, at any depth, in lower case and in no particular order."""
    found, pending = [], [tokens]
    while pending:
        before_body = False
        for token in pending.pop():
            if isinstance(token, str):
                found.append(token.lower())
                before_body = token != ";" and (before_body or found[-1] == "function")
            elif before_body and token.opener == "{" and not in_functions:
                before_body = False
            else:
                pending.append(token)
    return found


def returned(tokens: Tokens) -> Tokens:
    """Return the expression of the file's only `return`."""
    places = [at for at, token in enumerate(tokens) if is_word(token, "return")]
    if len(places) != 1 or words(tokens, in_functions=False).count("return") != 1:
        raise ValueError("it does not have exactly one `return`")
    return split(tokens[places[0] + 1 :], ";")[0]


def item(array: Tokens, key: str) -> Tokens | None:
    """Return the expression that an array gives `key`, or None if it certainly has no such key."""
    *head, body = array or [""]
    opener = "(" if len(head) == 1 and is_word(head[0], "array") else "" if head else "["
    if not (isinstance(body, Brackets) and body.opener == opener):
        raise ValueError(f"what should hold '{key}' is not written as a plain array")
    values = []
    for entry in filter(None, split(body, ",")):
        name = string(entry[0]) if entry[1:2] == ["=>"] else None
        if name is None:
            raise ValueError(f"the array that should hold '{key}' has a computed key or a spread")
        if name == key:
            values.append(entry[2:])
    if len(values) > 1:
        raise ValueError(f"'{key}' appears twice")
    return values[0] if values else None


def call(expression: Tokens) -> tuple[str, list[Tokens]] | None:
    """Return a function's name and arguments, if the expression is one call and nothing more."""
    *head, body = [token for token in expression if token != "\\"] or [""]
    if (
        len(head) == 1
        and isinstance(head[0], str)
        and isinstance(body, Brackets)
        and body.opener == "("
    ):
        return head[0].lower(), [argument for argument in split(body, ",") if argument]
    return None


def without_string_cast(expression: Tokens) -> Tokens:
    first = expression[0] if len(expression) > 1 else ""
    is_bracket = isinstance(first, Brackets) and first.opener == "(" and len(first) == 1
    return expression[1:] if is_bracket and is_word(first[0], "string") else expression


def string(token: str | Brackets) -> str | None:
    """Return a literal's text. One with a variable or an escape code in it is not a literal."""
    if not isinstance(token, str):
        return None
    if token[0] == "'":
        return re.sub(r"\\([\\'])", r"\1", token[1:-1])
    return token[1:-1] if token[0] == '"' and not re.search(r"[\\$]", token) else None


def is_word(token: str | Brackets, word: str) -> bool:
    return isinstance(token, str) and token.lower() == word


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    parts: list[Tokens] = [[]]
    for token in tokens:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
