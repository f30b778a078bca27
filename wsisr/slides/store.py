"""The temporary Zarr store between the reader and the model.

Neighbouring blocks overlap, so each chunk is decoded once, by whichever block first needs it, and stored
until the last block that holds it has read it. Chunks are not compressed: they seldom outlive the page cache.
"""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Slide
from wsisr.slides.regions import mirrored
from wsisr.slides.scratch_array import ScratchArray

_SIDE = 768
"""About that of a chunk. Each slice costs a fixed time, and each chunk that is read costs its size."""
_FEWEST_ROWS = 64
_LARGEST_CHUNK = 1 << 24


@dataclass
class _Chunk:
    holders: int = 0
    stored: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Store:
    def __init__(self, root: Path, slide: Slide, needed: Region) -> None:
        """Chunks are decoded only as far as they are `needed`, so damage beside a region does not fail it."""
        self.root, self._slide, self._bounds = root, slide, slide.bounds
        self._needed = needed.clipped(slide.bounds)
        self._shape = _chunk_shape(slide.info.source_chunk, slide.info.size)
        self._chunks: dict[Region, _Chunk] = {}
        self._lock = threading.Lock()

    @cached_property
    def _array(self) -> ScratchArray:
        """Made when two blocks first share a chunk, so a small image needs none."""
        return ScratchArray(self.root, self._bounds.size, self._shape)

    def hold(self, region: Region) -> None:
        """Promises one `take` of this region."""
        with self._lock:
            for cell in region.clipped(self._bounds).cells(self._shape):
                chunk = self._chunks.setdefault(cell, _Chunk())
                if chunk.holders:
                    _ = self._array  # Here, since only one thread may make it.
                chunk.holders += 1

    def take(self, region: Region) -> Pixels:
        """The pixels of a held region, mirrored outside the slide."""
        held = set(region.clipped(self._bounds).cells(self._shape))
        pixels = mirrored(lambda part: self._assemble(part, held), self._bounds, region)
        for cell in held:
            with self._lock:
                chunk = self._chunks[cell]
                chunk.holders -= 1
                if not chunk.holders and self._chunks.pop(cell).stored:
                    self._array.drop(cell)
        return pixels

    def _assemble(self, region: Region, held: set[Region]) -> Pixels:
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        # Chunks that another thread is decoding come last, by when they are ready.
        waiting = list(region.cells(self._shape))
        while waiting:
            cell = next((cell for cell in waiting if not self._is_busy(cell)), waiting[0])
            waiting.remove(cell)
            part = cell.clipped(region)
            # A mirror at the slide's edge can show more than was held.
            is_held = cell in held and part.clipped(self._needed) == part
            pixels[part.within(region)] = self._part_of(cell, part) if is_held else self._slide.read(part)
        return pixels

    def _is_busy(self, cell: Region) -> bool:
        chunk = self._chunks.get(cell)
        return chunk is not None and chunk.lock.locked()

    def _part_of(self, cell: Region, part: Region) -> Pixels:
        chunk, whole = self._chunks[cell], cell.clipped(self._needed)
        with chunk.lock:
            if not chunk.stored:
                pixels = self._slide.read(whole)
                if chunk.holders > 1:
                    self._array.write(whole, pixels)
                    chunk.stored = True
                return pixels[part.within(whole)]
        return self._array.read(part)


def _chunk_shape(source_chunk: Size, size: Size) -> Size:
    """Whole chunks of the source, so that none is decoded twice."""
    if source_chunk.area > _LARGEST_CHUNK:  # The reader keeps one as large as this in memory.
        return Size(_SIDE, _SIDE)
    width = source_chunk.width * max(1, round(_SIDE / source_chunk.width))
    rows = min(max(_FEWEST_ROWS, _SIDE**2 // width), _LARGEST_CHUNK // width)
    height = source_chunk.height * max(1, round(rows / source_chunk.height))
    return Size(min(width, size.width), min(height, size.height))
