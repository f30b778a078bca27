"""The temporary Zarr store between the reader and the model.

Neighbouring blocks overlap, so each chunk is decoded once, by whichever block first needs it, and deleted
when the last block that holds it has read it. Chunks are not compressed: they seldom outlive the page cache.
"""

from __future__ import annotations

import json
import mmap
import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Read, mirrored

_SIDE = 512
_FEWEST_ROWS = 64
_LARGEST_CHUNK = 1 << 24


@dataclass
class _Chunk:
    holders: int = 0
    written: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Store:
    def __init__(self, root: Path, read: Read, size: Size, tile: Size) -> None:
        self._root, self._read, self._bounds = root, read, Region.of(size)
        self._shape = _chunk_shape(tile, size)
        self._chunks: dict[Region, _Chunk] = {}
        self._lock = threading.Lock()
        root.mkdir()
        array = {"zarr_format": 2, "shape": [size.height, size.width, 3], "chunks": [*self._shape[::-1], 3]}
        array |= {"dtype": "|u1", "compressor": None, "filters": None, "fill_value": 255, "order": "C"}
        (root / ".zarray").write_text(json.dumps(array))

    def hold(self, region: Region) -> None:
        """Promises one `take` of this region."""
        with self._lock:
            for cell in region.clipped(self._bounds).cells(self._shape):
                self._chunks.setdefault(cell, _Chunk()).holders += 1

    def take(self, region: Region) -> Pixels:
        """The pixels of a held region, mirrored outside the slide."""
        held = set(region.clipped(self._bounds).cells(self._shape))
        pixels = mirrored(lambda part: self._assemble(part, held), self._bounds, region)
        for cell in held:
            with self._lock:
                chunk = self._chunks[cell]
                chunk.holders -= 1
                if not chunk.holders:
                    del self._chunks[cell]
                    self._file(cell).unlink()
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
            pixels[part.within(region)] = (
                self._chunk(cell)[part.within(cell)] if cell in held else self._read(part)
            )
        return pixels

    def _is_busy(self, cell: Region) -> bool:
        chunk = self._chunks.get(cell)
        return chunk is not None and chunk.lock.locked()

    def _chunk(self, cell: Region) -> Pixels:
        chunk = self._chunks[cell]
        with chunk.lock:
            if not chunk.written:
                pixels = self._read(cell.clipped(self._bounds))
                missing = cell.height - pixels.shape[0], cell.width - pixels.shape[1]
                whole = np.pad(pixels, ((0, missing[0]), (0, missing[1]), (0, 0))) if any(missing) else pixels
                self._file(cell).write_bytes(np.ascontiguousarray(whole).data)
                chunk.written = True
                return pixels
        with self._file(cell).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, np.uint8).reshape(cell.height, cell.width, 3)

    def _file(self, cell: Region) -> Path:
        return self._root / f"{cell.y // cell.height}.{cell.x // cell.width}.0"


def _chunk_shape(tile: Size, size: Size) -> Size:
    """Whole tiles of the source, so that none is decoded twice."""
    if tile.area > _LARGEST_CHUNK:  # The reader keeps a tile as large as this in memory.
        return Size(_SIDE, _SIDE)
    width = tile.width * max(1, round(_SIDE / tile.width))
    rows = min(max(_FEWEST_ROWS, _SIDE**2 // width), _LARGEST_CHUNK // width)
    return Size(min(width, size.width), min(tile.height * max(1, round(rows / tile.height)), size.height))
