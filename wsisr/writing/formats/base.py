"""What an output image is to be, and the interface of its writers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wsisr.geometry import Size
from wsisr.records import PixelSize

TILE = 512


@dataclass(frozen=True)
class ImageSpec:
    size: Size
    mpp: PixelSize | None
    icc: bytes | None
    compression: str
    quality: int | None
    layout: str
    """`tiff`, `tiff-subifds`, `zarr-0.4` or `zarr-0.5`."""
    metadata: dict[str, Any]

    @property
    def is_zarr(self) -> bool:
        return self.layout.startswith("zarr")

    @property
    def levels(self) -> list[Size]:
        """Each half the last, down to one tile."""
        levels = [self.size]
        while max(levels[-1]) > TILE:
            levels.append(levels[-1].reduced(2))
        return levels


class TileEntry(NamedTuple):
    level: int
    column: int
    row: int
    length: int


class ImageWriter(ABC):
    """Takes encoded tiles in any order. `written` is what an interrupted run had made durable."""

    def __init__(self, path: Path, spec: ImageSpec, written: Sequence[TileEntry]) -> None:
        self.path, self.spec = path, spec

    @abstractmethod
    def add(self, entry: TileEntry, data: bytes) -> None: ...

    @abstractmethod
    def sync(self) -> None:
        """Makes the tiles so far durable."""

    @abstractmethod
    def finish(self, entries: Iterable[TileEntry]) -> None:
        """Writes the metadata, given every tile in the order that it was added."""

    def close(self) -> None:  # noqa: B027
        pass
