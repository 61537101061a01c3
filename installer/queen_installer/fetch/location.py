"""A place to read from: an HTTPS URL or a local path."""

from __future__ import annotations

import os
import posixpath
import re
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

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
            raise ValueError("the URL holds a space or a control character")
        return cls(parts._replace(fragment=""))

    @property
    def origin(self) -> Origin:
        return self.parts.hostname or "", self.parts.port or 443

    @property
    def login(self) -> tuple[str, str] | None:
        if self.parts.username is None:
            return None
        return unquote(self.parts.username), unquote(self.parts.password or "")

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
            return _typed_url(value)
        return LocalPath(os.path.join(os.getcwd(), setting.folder, value))

    return setting.parsed(parse)


def _typed_url(text: str) -> Url:
    url = Url.parse(text)
    # In `user:123/x@host`, the start of a password would be taken for a port, and shown.
    if ":" in url.parts.netloc and "@" in text and url.login is None:
        raise ValueError("percent-encode any / ? # in the URL's password, and any other @")
    return url
