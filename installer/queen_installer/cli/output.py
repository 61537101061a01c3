"""The one printer: results on stdout, everything else on stderr, and the exit code."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from queen_host.ownership import shell_word
from queen_host.target import require_posix
from queen_installer.gate import hints
from queen_installer.system import verbose
from queen_installer.system.origin import BIN_QUEEN
from queen_manifests.errors import (
    AccessRefused,
    CheckFailed,
    FileSystemError,
    QueenError,
    UsageError,
    printable,
)

CHECK_FAILED = CheckFailed.exit_code
_OWN_COPY = "For `queen`, give root a copy of bin/queen that only you can change."


class Verbatim(str):
    """A path, command or table row. Unlike a sentence, it is never wrapped."""


def run(command: click.Command, name: str) -> NoReturn:
    as_json = "--json" in sys.argv[1:]
    try:
        require_posix()
        sys.exit(command.main(prog_name=name, standalone_mode=False))
    except QueenError as error:
        fail(error, as_json)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(UsageError.exit_code)
    except click.UsageError as error:
        hint = f"See `{error.ctx.command_path if error.ctx else name} --help`."
        fail(UsageError("usage.invalid", error.format_message(), hint), as_json)
    except click.Abort:
        sys.exit(130)
    except OSError as error:
        from queen_installer.disk.files import refusal

        fail(refusal(error, f"cannot use {error.filename or 'a file'}"), as_json)
    except Exception as error:
        fail(verbose.bug(error), as_json)


def fail(error: QueenError, as_json: bool, exit_code: int | None = None) -> NoReturn:
    try:
        report(as_json, {"error": describe(error)}, [])
        sys.stdout.flush()
    except (OSError, AttributeError):
        sys.stdout = None  # It is full or closed. Python would try it again at exit.
    show_error(error)
    sys.exit(exit_code or error.exit_code)


def show_error(error: QueenError) -> None:
    described = describe(error)
    say("error: ", f"{described['message']} [{error.code}]", "red", err=True)
    say("hint: ", described["hint"], "cyan", err=True)


def describe(error: QueenError) -> dict[str, str]:
    is_refusal = isinstance(error, FileSystemError | AccessRefused) and "denied" in error.message
    hint = as_typed(safe(hints.change_of_user() + error.hint if is_refusal else error.hint))
    return {"code": error.code, "message": safe(error.message), "hint": hint}


def report(as_json: bool, document: Mapping[str, object], lines: Iterable[str]) -> None:
    if as_json:
        click.echo(json.dumps(document))
    else:
        for line in lines:
            if isinstance(line, Verbatim):
                click.echo(printable(line))
            else:
                say("", line)


def warn(message: str) -> None:
    say("note: ", as_typed(safe(message)), "yellow", err=True)


def say(label: str, text: str, colour: str | None = None, *, err: bool = False) -> None:
    """Print one line. A terminal gets the label in colour, and the text wrapped beside it."""
    label, lines = printable(label), [printable(text)]
    stream = sys.stderr if err else sys.stdout
    if stream and stream.isatty():
        indent = " " * len(label)
        width = (os.get_terminal_size(stream.fileno()).columns or 80) - len(label)
        first, *rest = _wrapped(lines[0], max(width, 20))
        lines = [first, *(indent + line for line in rest)]
    click.echo(coloured(label, colour) + "\n".join(lines), err=err)


def coloured(text: str, colour: str | None) -> str:
    """click.echo takes the colour out again for anything but a terminal."""
    is_plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if is_plain or not colour else click.style(text, fg=colour)


def _wrapped(text: str, width: int) -> list[str]:
    """A command in backticks stays on one line, so that it can be copied."""
    lines = [""]
    for word in re.findall(r"(?:`[^`]*`|\S)+", text):
        if lines[-1] and len(lines[-1]) + 1 + len(word) > width:
            lines.append(word)
        else:
            lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


def program() -> str:
    """Return the word that starts this program. A host may have `bin/queen` and no `queen`."""
    return shell_word(sys.argv[0]) if BIN_QUEEN else "queen"


def as_typed(hint: str) -> str:
    """Make the commands in a hint work for whoever typed this one, by this very program.

    Each user has their own trust root, and only the workers' user or root reaches the master. So
    those commands need the same sudo. `bin/queen` cannot write a lock, so it is not named for that.
    """
    same_sudo = r"`queen(?= (?:supervisor|doctor|trust-update)[ `])"
    hint = re.sub(same_sudo, lambda _: f"`{hints.as_now(['queen'])}", hint)
    command = r"`((?:sudo (?:-u \S+ )?)?)queen(?= (?!lock|init))"
    hint = re.sub(
        command, lambda at: f"`{at[1]}{program() if hints.is_fit_for(at[1]) else 'queen'}", hint
    )
    is_unnamed = BIN_QUEEN and re.search(command, hint)
    return f"{hint} {_OWN_COPY}" if is_unnamed else hint


def be_verbose() -> None:
    def show(text: str) -> None:
        click.echo(f"verbose: {safe(text)}", err=True)

    verbose.listeners[:] = [show]


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return [Verbatim("  ".join(map(str.ljust, row, widths)).rstrip()) for row in cells]


@contextmanager
def progress(name: str, size: int | None) -> Iterator[Callable[[int], None]]:
    if not size or not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    with click.progressbar(length=size, label=printable(name), file=sys.stderr, width=0) as bar:
        yield bar.update


def safe(text: str) -> str:
    """Our own URLs print without secrets. This also covers one typed in the wrong place."""
    return printable(re.sub(r"(?i)\b(https?|s3|ftp):/+[^\s`']+", _without_secrets, text))


def _without_secrets(url: re.Match[str]) -> str:
    """A password may hold a slash. But `WORKFLOW.yml@REF` is part of a signer's name."""
    return re.sub(r"\?.+", "?***", re.sub(r"(?<=/)[^/]+(?<!\.yml)(?<!\.yaml)@", "***@", url[0]))
