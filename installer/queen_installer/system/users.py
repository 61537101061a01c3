"""This host's users."""

from __future__ import annotations

import os
from typing import NamedTuple

from queen_host.ownership import parse_uid


class User(NamedTuple):
    uid: int
    gid: int
    name: str
    home: str = "/"

    @classmethod
    def of(cls, uid: int) -> User:
        import pwd  # Windows has none, and must get as far as being told that it is not supported.

        try:
            entry = pwd.getpwuid(uid)
        except KeyError:
            return cls(uid, uid, str(uid))  # Containers often run as a bare number.
        return cls(uid, entry.pw_gid, entry.pw_name, entry.pw_dir)

    @classmethod
    def parse(cls, text: str) -> User:
        return cls.of(parse_uid(text))

    @property
    def is_me(self) -> bool:
        return self.uid == os.geteuid()

    @property
    def login_variables(self) -> dict[str, str]:
        return {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}

    def in_group(self, group: str | None) -> User:
        """Return this user with another primary group, by its name or number, if one is given."""
        import grp

        if not group:
            return self
        try:
            return self._replace(
                gid=int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
            )
        except KeyError:
            raise ValueError(f"there is no group {group!r}") from None

    def groups(self) -> list[int]:
        # getgrouplist() takes a C int, and macOS gives nobody the gid -2 as 4294967294.
        signed = self.gid - 2**32 if self.gid >= 2**31 else self.gid
        found = [gid % 2**32 for gid in os.getgrouplist(self.name, signed)]
        return found[: os.sysconf("SC_NGROUPS_MAX")]  # macOS reports more than it lets us set.


def nobody() -> User:
    try:
        return User.parse("nobody")
    except ValueError:
        return User.of(65534)


def names_of(writers: frozenset[int | str]) -> str:
    return " and ".join(sorted(w if isinstance(w, str) else User.of(w).name for w in writers))
