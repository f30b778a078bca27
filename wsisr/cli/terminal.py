"""Everything that reaches the terminal: results on standard output, the rest on standard error."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.progress import Progress


def plain(text: object) -> str:
    """File names can hold control characters, or bytes that are no text; those are shown escaped."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(message: str) -> None:
    try:
        print(plain(message), file=sys.stderr, flush=True)
    except OSError:  # A full log is no reason to stop the work.
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Drops what is written to a stream from now on, and what it still holds."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def result(line: str) -> None:
    print(plain(line), flush=True)


def result_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def table(rows: Iterable[Sequence[object]]) -> None:
    """Columns that line up and are never wrapped or cut, so that they survive a pipe."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        result("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def progress_bar(shown: bool = True) -> Progress:
    """Each task needs a `note` field. Nothing is drawn unless standard error is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True, highlight=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not (shown and sys.stderr.isatty()),
    )
