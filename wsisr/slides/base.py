"""The interface that every reader offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from wsisr.errors import CorruptTileError
from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels, PixelSize
from wsisr.slides.files import Watch

Read: TypeAlias = Callable[[Region], Pixels]

WHITE = 255


@dataclass(frozen=True)
class SlideInfo:
    """All that wsisr takes from a file besides its pixels. Nothing here can identify a patient."""

    format: str
    size: Size
    """Of level 0, cropped to the scanned bounds."""
    fingerprint: str
    tile: Size
    """The unit in which the file decodes; reads aligned to it waste nothing."""
    mpp: PixelSize | None = None
    degradation: Degradation = field(default_factory=Degradation)
    """The file's compression loss. Its blur is 0: no file records that."""
    offset: tuple[int, int] = (0, 0)
    """Where the scanned bounds lie on the scanner's canvas."""
    icc: bytes | None = None
    notices: tuple[str, ...] = ()
    """What the user should know, such as a pixel size that was ignored."""


class Level(NamedTuple):
    """The slide's bounds at one resolution."""

    size: Size
    tile: Size
    read: Read


class Slide(ABC):
    """Level 0 of an image as 8-bit RGB. Any number of threads may read at once."""

    path: Path
    info: SlideInfo
    _watch = Watch(())
    _reduced: Sequence[Level] = ()

    @property
    def bounds(self) -> Region:
        return Region.of(self.info.size)

    @abstractmethod
    def read(self, region: Region) -> Pixels:
        """The pixels of a region inside `bounds`. Raises `CorruptTileError` with the place of a bad tile."""

    def read_mirrored(self, region: Region) -> Pixels:
        """Any region that overlaps `bounds`; outside them the slide is mirrored."""
        return mirrored(self.read, self.bounds, region)

    def read_filling(self, region: Region) -> tuple[Pixels, list[Region]]:
        """Like `read`, but corrupt tiles are white. They are listed whole, not clipped to `region`."""
        return filled(self.read, region)

    def overview(self, longest: int) -> Pixels:
        """The whole slide, at most `longest` pixels on a side and never enlarged. Corrupt tiles are white."""
        from wsisr.slides.overview import overview

        return overview([Level(self.info.size, self.info.tile, self.read), *self._reduced], longest)

    @property
    def modified(self) -> int:
        """When the slide's files were last written before it was opened, in nanoseconds."""
        return self._watch.modified

    def changed(self) -> bool:
        """Whether one of the slide's files was changed, replaced or removed since it was opened."""
        return self._watch.changed()

    def close(self) -> None:  # noqa: B027
        """Releases the files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def mirrored(read: Read, bounds: Region, region: Region) -> Pixels:
    """`region` of the endless image that repeats `bounds` by reflection, as numpy's "symmetric" does."""
    if bounds.contains(region):
        return read(region)

    def folded(start: int, stop: int, length: int) -> np.ndarray:
        phase = np.arange(start, stop) % (2 * length)
        return np.minimum(phase, 2 * length - 1 - phase)

    columns = folded(region.x - bounds.x, region.right - bounds.x, bounds.width)
    rows = folded(region.y - bounds.y, region.bottom - bounds.y, bounds.height)
    x, y = int(columns.min()), int(rows.min())
    # The mirror can show more of the slide than the region's own overlap with it.
    shown = Region(x, y, int(columns.max()) + 1 - x, int(rows.max()) + 1 - y)
    pixels = read(shown.moved(bounds.x, bounds.y)).take(rows - y, axis=0)
    # Picking columns one by one is slow, so those inside the slide go as one slice.
    left = min(max(bounds.x - region.x, 0), region.width)
    right = min(max(bounds.right - region.x, left), region.width)
    start = region.x - bounds.x - x
    before, after = (pixels.take(outside - x, axis=1) for outside in (columns[:left], columns[right:]))
    return np.concatenate([before, pixels[:, start + left : start + right], after], axis=1)


def filled(read: Read, region: Region) -> tuple[Pixels, list[Region]]:
    """The pixels of `region` with corrupt tiles white, and those tiles in reading order."""
    pixels = np.full((region.height, region.width, 3), WHITE, np.uint8)
    corrupt: set[Region] = set()
    pending = [region]
    while pending:
        part = pending.pop()
        try:
            pixels[part.within(region)] = read(part)
        except CorruptTileError as error:
            bad = error.region.clipped(part)
            if not bad.area:
                raise
            corrupt.add(error.region)
            around = (
                Region(part.x, part.y, part.width, bad.y - part.y),
                Region(part.x, bad.y, bad.x - part.x, bad.height),
                Region(bad.right, bad.y, part.right - bad.right, bad.height),
                Region(part.x, bad.bottom, part.width, part.bottom - bad.bottom),
            )
            pending += [rest for rest in around if rest.area]
    return pixels, sorted(corrupt, key=lambda tile: (tile.y, tile.x))
