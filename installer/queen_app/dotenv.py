"""Read one key of a `.env` as Laravel does (vlucas/phpdotenv 5, then its `env()` helper).

Only that key and the keys it refers to are interpreted. No error repeats a value, because the
file is full of secrets.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping

from queen_manifests import limits
from queen_manifests.errors import SettingsError

MAX_VALUE = 8 * limits.KIB
MAX_DEPTH = 32

_TRIMMED = " \t\n\r\v"
_SPACE = _TRIMMED + "\f"
_ESCAPES = {'"': '"', "\\": "\\", "$": "$", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def lookup(
    data: bytes, key: str, environ: Mapping[str, str], where: str, withheld: Collection[str] = ()
) -> str:
    """Return the key's value, or "" if it has none. It may not refer to a `withheld` variable."""
    try:
        if len(data) > limits.DOTENV:
            raise ValueError(limits.too_large("it", limits.DOTENV))
        if b"\0" in data:
            raise ValueError("it holds NUL bytes, as UTF-16 does; save it as UTF-8")
        if key.encode() not in data:
            return ""
        text = data.decode(errors="surrogateescape").removeprefix("\ufeff")
        value = _Dotenv(text, key, environ, withheld).value(key, len(data) + 1, 0) or ""
    except ValueError as error:
        message = f"cannot read {key} from {where}: {error}"
        raise SettingsError("settings.dotenv", message, "Correct the file.") from None
    if value.lower() in ("null", "(null)", "empty", "(empty)"):
        return ""
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" and "\n" not in value:
        value = value[1:-1]
    return value.strip()


class _Dotenv:
    def __init__(
        self, text: str, key: str, environ: Mapping[str, str], withheld: Collection[str]
    ) -> None:
        self._environ, self._withheld = environ, withheld
        self._lines: dict[str, list[int]] = {}
        self._raw: dict[int, str] = {}
        self._resolved: dict[int, str] = {}
        for line, entry in _entries(text, key):
            name, equals, raw = entry.partition("=")
            if key in name and _is_mistyped(_name(name), key):
                raise ValueError(f"line {line} is not NAME=value, so Laravel rejects the file too")
            self._lines.setdefault(_name(name), []).append(line)
            if equals:  # A bare name unsets the key.
                self._raw[line] = raw.strip(_TRIMMED)

    def value(self, name: str, before: int, depth: int) -> str | None:
        """Return the last value that `name` was given above line `before`."""
        lines = self._lines.get(name, [])
        index = bisect_left(lines, before)
        if index == 0 or (line := lines[index - 1]) not in self._raw:
            return None
        if line not in self._resolved:
            self._resolved[line] = self._resolve(line, depth)
        return self._resolved[line]

    def _resolve(self, line: int, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise ValueError(f"line {line} is more than {MAX_DEPTH} references deep")
        text, dollars = _unquote(_bounded(self._raw[line], line), line)
        for at in reversed(dollars):  # Right to left, so that ${A${B}} works.
            name, closed, after = text[at + 2 :].partition("}")
            if text.startswith("${", at) and closed and _is_name(name):
                found = self._environ.get(name)
                if found is None and name in self._withheld:
                    raise ValueError(f"line {line} uses a variable that root does not pass on")
                if found is None:
                    found = self.value(name, line, depth + 1)
                if found is not None:
                    text = _bounded(text[:at] + found + after, line)
        return text


def _entries(text: str, key: str) -> Iterator[tuple[int, str]]:
    """Yield each entry with its first line's number. A double quote can span lines."""
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    for number, line in lines:
        block, closed = [line], '="' not in line or _quotes(line) > 1
        while not closed and (following := next(lines, None)):
            block.append(following[1])
            # phpdotenv 5.4 reads on past a closing line that ends in `="`, as base64 can. We stop.
            closed = following[1] == '"' or _quotes(following[1]) > 0
        entry, is_read = "\n".join(block), closed and line.lstrip(_TRIMMED)[:1] not in ("", "#")
        unread = block[1:] if is_read else block
        holds_key = any(_name(each.partition("=")[0]) == key for each in unread)
        if holds_key and not (is_read and _is_sound(entry)):
            # A stray quote, not a value of several lines. A pin must not vanish like that.
            raise ValueError(f"the double quote opened on line {number} swallows it")
        yield number, entry  # A comment too: no key can begin with `#`.


def _is_mistyped(name: str, key: str) -> bool:
    """As in `KEY: value`, or after a no-break space. A pin must not vanish like that."""
    words = "".join(character if _is_name(character) else " " for character in name).split()
    return name != key and not name.startswith("#") and key in words


def _is_name(text: str) -> bool:
    return text.encode("ascii", "replace").replace(b"_", b"a").replace(b".", b"a").isalnum()


def _is_sound(entry: str) -> bool:
    try:
        _unquote(entry.partition("=")[2].strip(_TRIMMED), 0)
    except ValueError:
        return False
    return True


def _quotes(line: str) -> int:
    """Count the double quotes that follow a character other than an escaping backslash."""
    line = line.replace("\\\\", "")
    return line.count('"', 1) - line.count('\\"')


def _name(text: str) -> str:
    name = text.strip(_TRIMMED)
    if name.startswith(("export ", "export\t")):
        name = name[6:].lstrip(_TRIMMED)
    if len(name) > 2 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1]
    return name


def _unquote(raw: str, line: int) -> tuple[str, list[int]]:
    """Return a value's text, and the place of each `$` that may begin a reference."""
    quote = raw[0] if raw.startswith(("'", '"')) else ""
    characters = iter(raw[len(quote) :])
    text: list[str] = []
    dollars: list[int] = []
    for character in characters:
        if not quote and character == "#":
            return "".join(text), dollars
        if character == quote or (not quote and character in _SPACE):
            break
        if quote == '"' and character == "\\":
            character = _ESCAPES.get(next(characters, ""), "")
            if not character:
                raise ValueError(f"line {line} has an unknown escape sequence")
        elif quote != "'" and character == "$":
            dollars.append(len(text))
        text.append(character)
    else:
        if quote:
            raise ValueError(f"line {line} has no closing quote")
    if "".join(characters).lstrip(_SPACE)[:1] not in ("", "#"):
        raise ValueError(f"line {line} has text after its value; quote a value that has spaces")
    return "".join(text), dollars


def _bounded(text: str, line: int) -> str:
    if len(text) > MAX_VALUE:
        raise ValueError(limits.too_large(f"the value on line {line}", MAX_VALUE))
    return text
