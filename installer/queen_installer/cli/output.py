"""The one printer: results on stdout, everything else on stderr, and the exit code."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from queen_host.target import require_posix
from queen_manifests.errors import CheckFailed, QueenError, UsageError, printable

CHECK_FAILED = CheckFailed.exit_code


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
        message = f"{type(error).__name__}: {error}"
        fail(QueenError("internal.error", message, "This is a bug. Please report it."), as_json)


def fail(error: QueenError, as_json: bool, exit_code: int | None = None) -> NoReturn:
    try:
        report(as_json, {"error": describe(error)}, [])
        sys.stdout.flush()
    except (OSError, AttributeError):
        sys.stdout = None  # It is full or closed. Python would try it again at exit.
    show_error(error)
    sys.exit(exit_code or error.exit_code)


def show_error(error: QueenError) -> None:
    click.echo("error: {message} [{code}]\nhint: {hint}".format_map(describe(error)), err=True)


def describe(error: QueenError) -> dict[str, str]:
    return {"code": error.code, "message": _safe(error.message), "hint": _safe(error.hint)}


def report(as_json: bool, document: Mapping[str, object], lines: Iterable[str]) -> None:
    if as_json:
        click.echo(json.dumps(document))
    else:
        for line in lines:
            click.echo(printable(line))


def warn(message: str) -> None:
    click.echo(f"note: {_safe(message)}", err=True)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


@contextmanager
def progress(name: str, size: int | None) -> Iterator[Callable[[int], None]]:
    if not size or not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    with click.progressbar(length=size, label=printable(name), file=sys.stderr, width=0) as bar:
        yield bar.update


def _safe(text: str) -> str:
    """Our own URLs print without secrets. This also covers one typed in the wrong place."""
    text = re.sub(r"(?<![^\s/(='])[^\s/:]+:[^\s/]+@|(?<=://)[^\s/]+@", "***@", text)
    return printable(re.sub(r"(?<=\S)\?\S+", "?***", text))
