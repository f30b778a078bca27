"""How far the writing of a slide has come, and how it ended."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from wsisr.geometry import Region, Size
from wsisr.records import PixelSize


@dataclass(frozen=True)
class Result:
    input: Path
    output: Path | None
    status: Literal["done", "skipped", "failed", "planned"]
    seconds: float = 0.0
    error: str | None = None
    size: Size | None = None
    mpp: PixelSize | None = None
    bytes_needed: int | None = None
    """A dry run's estimate."""
    stops: dict[str, int] = field(default_factory=dict)
    """How many tiles ended for each reason."""
    filled: tuple[Region, ...] = ()
    """Corrupt tiles that were made white, in input pixels."""
    notices: tuple[str, ...] = ()
    device: str | None = None
    """On which the model ran, such as cpu or cuda:0."""
    arithmetic: str | None = None
    """That of its convolutions, such as int8 or float16."""
    stages: dict[str, float] = field(default_factory=dict)
    """Seconds in each stage, summed over threads."""


class Advance(NamedTuple):
    """How far a slide has come, in output pixels."""

    output: Path
    done: int
    total: int


OnProgress = Callable[[Advance], None]


def unwatched(step: Advance) -> None:
    pass
