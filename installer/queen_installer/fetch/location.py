"""A place to read from: an HTTPS URL or a local path."""

from __future__ import annotations

import os
import posixpath
import re
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from queen_app.given import Given

Origin = tuple[str, int]


class NotFound(Exception):
    """The file is not there. The caller knows what that means for this kind of file."""


class LocalPath(NamedTuple):
    path: str

    def child(self, name: str) -> LocalPath:
        return LocalPath(os.path.join(self.path, name))

    def parent(self) -> LocalPath:
        return LocalPath(os.path.dirname(self.path))

    def __str__(self) -> str:
        return self.path


class Url(NamedTuple):
    """Prints without its password and query, either of which may be a secret."""

    parts: SplitResult

    @classmethod
    def parse(cls, text: str) -> Url:
        """No error repeats the text."""
        try:
            parts = urlsplit(text)
            _ = parts.port
        except ValueError:
            raise ValueError("the URL's host or port is malformed") from None
        if parts.scheme != "https" or not parts.hostname:
            raise ValueError("a URL must begin with https:// and name a host")
        if not text.isprintable() or " " in parts.netloc:
            raise ValueError("the URL contains a space or a control character")
        return cls(parts._replace(fragment=""))

    @property
    def origin(self) -> Origin:
        return self.parts.hostname or "", self.parts.port or 443

    @property
    def login(self) -> tuple[bytes, bytes] | None:
        if self.parts.username is None:
            return None
        return unquote_to_bytes(self.parts.username), unquote_to_bytes(self.parts.password or "")

    def without_login(self) -> str:
        return self.parts._replace(netloc=self.parts.netloc.rpartition("@")[2]).geturl()

    def child(self, name: str) -> Url:
        return Url(self.parts._replace(path=f"{self.parts.path.rstrip('/')}/{name}"))

    def parent(self) -> Url:
        return Url(self.parts._replace(path=posixpath.dirname(self.parts.path)))

    def __str__(self) -> str:
        return self.without_login().partition("?")[0]


Location = LocalPath | Url


def locate(setting: Given[str], version: str) -> Location:
    def parse(value: str) -> Location:
        value = value.replace("{version}", version)
        if re.match(r"[A-Za-z][A-Za-z0-9+.-]*:/", value):
            require_encoded_login(value)
            return Url.parse(value)
        return _typed_path(value, setting.folder)

    return setting.parsed(parse)


def _typed_path(text: str, folder: str) -> LocalPath:
    path = os.path.join(folder, text)
    # Errors print a path whole, and this may be a URL with a secret in it and no scheme.
    if re.match(r"(?![./])([^/]*@|[^/]*:.*@|.*\?)", text) and not os.path.exists(path):
        raise ValueError("there is no such file or folder. If it is a URL, begin it with https://")
    try:
        return LocalPath(path if os.path.isabs(path) else os.path.join(os.getcwd(), path))
    except FileNotFoundError:
        raise ValueError("the path is relative, and the working directory was deleted") from None


def require_encoded_login(typed_url: str) -> None:
    """In `user:123#x@host`, the user would be taken for the host, and `123` for its port."""
    address = typed_url.partition(":")[2].lstrip("/")
    authority = re.split("[/?#]", address)[0]
    login, has_login, _ = authority.rpartition("@")
    is_cut_short = ":" in authority and not has_login and "@" in address
    if is_cut_short or "@" in address.partition("#")[2] or re.search(r"[\[\]]", login):
        raise ValueError(
            "percent-encode the special characters of the URL's password: write # as %23, "
            "/ as %2F, ? as %3F, [ as %5B, ] as %5D, and any @ but the one before the host as %40"
        )


def slash_hint(location: Location) -> str:
    """Queen's tags hold a slash, which its URLs encode."""
    if not isinstance(location, Url) or "%2f" not in location.parts.path.lower():
        return ""
    return (
        "The URL contains %2F, an encoded slash, which some proxies refuse. "
        "Try a --base-url with / in its place. "
    )
