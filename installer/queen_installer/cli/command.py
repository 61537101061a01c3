"""What every subcommand has in common: `--verbose`, no empty option, and help in two parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import click

from queen_app.given import Given
from queen_installer.cli.output import be_verbose

_HARD_HYPHEN = "\N{NON-BREAKING HYPHEN}"


class Rare(click.Option):
    """An option that most users never need. Help lists it apart."""


def _verbose_option() -> click.Option:
    return click.Option(
        ["--verbose"],
        is_flag=True,
        expose_value=False,
        callback=lambda _context, _option, is_set: be_verbose() if is_set else None,
        help="Show each setting's source, each request and each check.",
    )


class _Formatter(click.HelpFormatter):
    """Wraps at spaces only. click would also cut a name or an option at its hyphen."""

    def write_text(self, text: str) -> None:
        super().write_text(text.replace("-", _HARD_HYPHEN))

    def write_dl(self, rows: Iterable[tuple[str, str]], *sizes: int, **named: int) -> None:
        kept_whole = [(term, text.replace("-", _HARD_HYPHEN)) for term, text in rows]
        super().write_dl(kept_whole, *sizes, **named)

    def getvalue(self) -> str:
        return super().getvalue().replace(_HARD_HYPHEN, "-")


class _Context(click.Context):
    formatter_class = _Formatter


class Command(click.Command):
    context_class = _Context

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(_verbose_option())

    def invoke(self, ctx: click.Context) -> Any:
        for option in self.params:
            found = ctx.params.get(option.name or "")
            for value in found if isinstance(found, tuple) else [found]:
                # An unset shell variable must not drop a pin, or widen a control.
                if isinstance(value, str) and not value.strip():
                    hint = "If its value is a shell variable, set that. Or leave the option out."
                    raise Given(value, option.opts[0]).invalid("it is empty", hint)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, is_rare in (("Options", False), ("Less common options", True)):
            every = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
            options = [each for each in every if isinstance(each, Rare) == is_rare]
            if rows := [row for each in options if (row := each.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Group(click.Group):
    command_class = Command
    context_class = _Context

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(_verbose_option())


def subcommand(name: str) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command)
