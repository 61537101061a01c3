"""What a definition's command line starts: which launcher, with which PHP, for which app."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from itertools import pairwise

from queen_installer.site.managers.text import UNKNOWN
from queen_manifests.receipt import BINARY_NAME

_LAUNCHER_NAMES = (BINARY_NAME, f"{BINARY_NAME}-launcher")
_BEFORE, _AFTER = (
    ("-IS", "--", "-c", "-ec", "-lc"),
    ("", "--php", "--artisan", "--config", "|", ";", "&&"),
)
_PLAIN = re.compile(
    r"(ba|da)?sh|-e?c|cd|export|exec|&&|;|\$[0@]|env|--|(php|python)[\d.]*|-IS"
    r"|--php|--artisan|artisan|queen:supervise"
)


class StartCommand:
    def __init__(self, words: list[str], directory: str | None) -> None:
        """The script of `sh -c SCRIPT` is split into words too."""
        self.directory, self.words, self._has_shell = directory, words, False
        for at, (shell, flag) in enumerate(pairwise(words[:-1]), 2):
            if os.path.basename(shell) in ("sh", "bash", "dash") and re.fullmatch("-[a-z]*c", flag):
                with suppress(ValueError):  # A word that was cut out of its quotes stays as it is.
                    self.words = [*words[:at], *_script_words(words[at]), *words[at + 1 :]]
                self._has_shell = True
                break

    @property
    def runs_a_master(self) -> bool:
        """`artisan queen:supervise` is Queen's master in PHP, which uses the same state."""
        return self._launcher_word is not None or "queen:supervise" in self.words

    @property
    def app(self) -> str | None:
        """As written, so it may lead through `current`."""
        return self.artisans_folder if self.runs_a_master else None

    @property
    def artisans_folder(self) -> str | None:
        named = (word for word in self.words if os.path.basename(word) == "artisan")
        artisan = self._path(self._after("--artisan") or next(named, "artisan"))
        return None if artisan in (None, "/artisan") else os.path.dirname(str(artisan))

    @property
    def launcher(self) -> str | None:
        """A path, or a bare name to look up on the service's PATH."""
        return self._program(self._launcher_word)

    @property
    def php(self) -> str | None:
        return self._program(self._after("--php")) if self.runs_a_master else None

    @property
    def variables(self) -> dict[str, str]:
        """Those that it sets by `env` or `export`."""
        pairs = (re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word) for word in self.words)
        return {pair[1]: pair[2] for pair in pairs if pair}

    @property
    def leaves_a_shell(self) -> bool:
        return self._has_shell and ("exec" not in self.words or "|" in self.words)

    @property
    def additions(self) -> list[str]:
        """Name the first thing that it does besides starting a master, such as `nice`."""
        for before, word in pairwise(["", *self.words]):
            is_argument = before in ("cd", "--php", "--artisan")
            is_plain = _PLAIN.fullmatch(os.path.basename(word)) or re.match(r"[A-Za-z_]\w*=", word)
            if not (is_argument or is_plain or word == self._launcher_word):
                return [os.path.basename(word)]
        return []

    @property
    def _launcher_word(self) -> str | None:
        """Options alone say nothing: many programs in an app's folder take `--config`."""
        words = self.words
        for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            is_argument = before == "cd" or (before.startswith("-") and before not in _BEFORE)
            is_named = os.path.basename(word) in _LAUNCHER_NAMES and not re.match(r"\w+=", word)
            if is_named and not is_argument and (after in _AFTER or ">" in after):
                return word
        # What `queen service --launcher` writes.
        is_ours = words[-4::2] == ["--php", "--artisan"] and words[-1].endswith("/artisan")
        return words[-5] if is_ours and len(words) > 4 else None

    def _after(self, word: str) -> str | None:
        return dict(pairwise(self.words)).get(word)

    def _program(self, word: str | None) -> str | None:
        if word and "/" in word:
            return self._path(word)
        return None if word and UNKNOWN in word else word

    def _path(self, word: str) -> str | None:
        path = os.path.join(self.directory or "/", self._after("cd") or "", word)
        return None if UNKNOWN in path else os.path.normpath(path)


def _script_words(script: str) -> list[str]:
    lexer = shlex.shlex(script, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split, lexer.commenters = True, ""
    return list(lexer)
