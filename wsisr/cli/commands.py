"""What every command does alike: it refuses options that would be lost, and ends a failure with one line."""

import os
import signal
import sys
from collections import Counter
from typing import Any

import click

from wsisr.batch.quiet import quiet_libraries
from wsisr.cli import terminal
from wsisr.errors import UsageError, WsisrError

INTERRUPTED = 130


class Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if (
                getattr(sys, name) is None
            ):  # It is closed, and the next file to be opened would get its number.
                setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            return super().main(*arguments, **options)
        except OSError as error:  # The commands name their own files, which leaves the standard streams.
            terminal.discard(sys.stdout)
            terminal.say(f"Error: {error.filename or 'a standard stream'}: {error.strerror or error}")
            sys.exit(1)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _check_options(click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with quiet_libraries():
                return super().invoke(ctx)
        except WsisrError as error:
            terminal.say(f"Error: {error}")
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            terminal.say("Interrupted. The same command goes on from here.")
            ctx.exit(INTERRUPTED)


def _check_options(ctx: click.Context, arguments: list[str]) -> None:
    """Click would keep only the last of a repeated option. An empty value is most often an unset variable."""
    values, _, given = ctx.command.make_parser(ctx).parse_args(list(arguments))
    for option, count in Counter(given).items():
        if isinstance(option, click.Option) and not option.is_flag:
            if count > 1 and not option.multiple:
                raise UsageError(f"{option.opts[-1]} is given {count} times, but takes only one value")
            value = values[str(option.name)]
            if option.name != "title" and "" in (value if option.multiple else [value]):
                raise UsageError(f"{option.opts[-1]} is an empty string")
