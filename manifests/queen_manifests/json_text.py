"""`json.loads`, for a launch that has no time to import `json` and the `re` that it loads.

It calls the scanner that `json.loads` itself calls. Whatever is not plain, valid UTF-8 JSON goes to
`json.loads`, which reads a byte order mark and words each fault.
"""

from __future__ import annotations

from _json import make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Scanner:
    strict, object_hook, parse_int = True, None, int

    def __init__(self, hooks: dict[str, Any]) -> None:
        vars(self).update(hooks)

    def whole(self, text: str) -> object:
        value, end = make_scanner(self)(text, 0)  # type: ignore[arg-type]
        if end != len(text):
            raise ValueError("there is more after the value")
        return value


def loads(data: bytes, **hooks: Any) -> object:
    """`hooks` are `object_pairs_hook`, `parse_float` and `parse_constant`."""
    try:
        return _Scanner(hooks).whole(data.decode().strip(" \t\r\n"))
    except Exception:  # Before `json` is imported, the scanner cannot even raise its own error.
        import json

    try:
        return json.loads(data, **hooks)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        if b"<<<<<<<" in data:
            raise ValueError("it holds an unresolved merge conflict") from None
        raise ValueError(f"it is not JSON ({error})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
