"""Assembles regions from source chunks that are decoded one at a time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wsisr.caching import Cache
from wsisr.errors import WsisrError
from wsisr.geometry import Region
from wsisr.records import Pixels
from wsisr.slides.base import Slide
from wsisr.slides.failures import corrupt_tile, slide_error
from wsisr.slides.levels import Level
from wsisr.slides.regions import Read

_CACHE_BYTES = 64 << 20


class Grid:
    """`decode` is given one chunk, clipped to the image, and returns a new array of that size or larger."""

    def __init__(self, path: Path, level: Level, decode: Read) -> None:
        self._path, self.level, self._decode = path, level, decode
        self._cache: Cache[Region, Pixels] = Cache(_CACHE_BYTES // (3 * level.source_chunk.area))

    def read(self, region: Region) -> Pixels:
        bounds = Region.of(self.level.size)
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        for cell in region.cells(self.level.source_chunk):
            chunk = cell.clipped(bounds)
            part = chunk.clipped(region)
            # Aligned reads, the hot path, use up their chunks and so touch neither the cache nor a lock.
            decoded = self._decoded(chunk) if part == chunk else self._cache.get(chunk, self._decoded)
            pixels[part.within(region)] = decoded[part.within(chunk)]
        return pixels

    def clear(self) -> None:
        self._cache.clear()

    def _decoded(self, chunk: Region) -> Pixels:
        try:
            pixels = self._decode(chunk)
            if pixels.shape[0] < chunk.height or pixels.shape[1] < chunk.width:
                raise ValueError(f"it holds only {pixels.shape[1]}×{pixels.shape[0]} pixels")
        except WsisrError, MemoryError:
            raise
        except Exception as error:  # Each codec has error types of its own.
            if isinstance(error, OSError) and error.errno:  # The disk's fault: filling would hide it.
                raise slide_error(self._path, error) from error
            raise corrupt_tile(self._path, chunk, error) from error
        return pixels


class GridSlide(Slide):
    """A slide with a `Grid` for each level."""

    def use(self, grids: Sequence[Grid]) -> None:
        self._grids, self.levels = grids, [grid.level for grid in grids]

    def _read(self, region: Region, level: int) -> Pixels:
        return self._grids[level].read(region)

    def close(self) -> None:
        for grid in self._grids:
            grid.clear()
