"""Read a file of programs as supervisord does."""

from __future__ import annotations

import configparser
import os
import re

from queen_installer.service.unit import Unit, command_words, expand, text_of

MAX_LINES = 4096
_PAIR = r"""\b(\w+)=(?:"([^"]*)"|'([^']*)'|([^,\s]*))"""


def has_programs(data: bytes) -> bool:
    return bool(re.search(rb"^(?:\xef\xbb\xbf)?[ \t]*\[program:", data, re.MULTILINE))


def sections(data: bytes) -> configparser.RawConfigParser:
    text = text_of(data)
    ini = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"), strict=False)
    # configparser takes quadratic time over bad lines and over runs of white space.
    if text.count("\n") > MAX_LINES or re.search(r"[^\S\n]{256}", text):
        raise ValueError(f"it has more than {MAX_LINES} lines, or 256 spaces in a row")
    try:
        ini.read_string(text)
    except (configparser.Error, AttributeError) as error:
        # Not its message, which quotes a line that may hold a secret.
        raise ValueError(f"supervisord could not read it ({type(error).__name__})") from None
    return ini


def parse(file: str, data: bytes, daemon: dict[str, str] | None = None) -> list[Unit]:
    """Return each program. `daemon` is the `[supervisord]` section, if another file has it."""
    ini = sections(data)
    daemon = dict(ini["supervisord"]) if ini.has_section("supervisord") else daemon or {}
    units = []
    for section in ini.sections():
        kind, _, name = section.partition(":")
        if kind != "program":
            continue
        known = {"%%": "%", "%(here)s": os.path.dirname(file), "%(program_name)s": name}
        keys = {key: _expand(value, known) for key, value in ini[section].items()}
        inherited = _expand(daemon.get("environment", ""), known)
        pairs = re.findall(_PAIR, f"{inherited},{keys.get('environment', '')}")
        variables = {pair[0]: "".join(pair[1:]) for pair in pairs}
        words = command_words(keys.get("command", ""))
        user = keys.get("user") or daemon.get("user", "root")
        units.append(
            Unit("supervisord", name, file, keys, variables, words, user, keys.get("directory"))
        )
    return units


def groups(data: bytes) -> dict[str, str]:
    """Return the group of each program that a `[group:NAME]` lists."""
    ini = sections(data)
    return {
        program.strip(): section.removeprefix("group:")
        for section in ini.sections()
        if section.startswith("group:")
        for program in ini[section].get("programs", "").split(",")
    }


def _expand(text: str, known: dict[str, str]) -> str:
    return expand(text, r"%%|%\(\w*\)\d*\w", known)
