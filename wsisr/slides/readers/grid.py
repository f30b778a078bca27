"""Assembles regions from tiles that are decoded one at a time."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from wsisr.errors import WsisrError
from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Level, Read
from wsisr.slides.failures import corrupt_tile, slide_error

_CACHE_BYTES = 64 << 20


def check_inside(region: Region, size: Size) -> None:
    if not Region.of(size).contains(region):
        raise ValueError(f"region {region} is not inside {size} pixels")


@dataclass
class _Kept:
    lock: threading.Lock = field(default_factory=threading.Lock)
    pixels: np.ndarray | None = None


class Grid:
    """`decode` is given one tile, clipped to the image, and returns a new array of that size or larger."""

    def __init__(self, path: Path, size: Size, tile: Size, decode: Read) -> None:
        self._path, self._size, self._tile, self._decode = path, size, tile, decode
        self._capacity = max(1, _CACHE_BYTES // (3 * tile.area))
        self._cache: OrderedDict[Region, _Kept] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def level(self) -> Level:
        return Level(self._size, self._tile, self.read)

    def read(self, region: Region) -> Pixels:
        check_inside(region, self._size)
        bounds = Region.of(self._size)
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        for cell in region.cells(self._tile):
            tile = cell.clipped(bounds)
            part = tile.clipped(region)
            # Aligned reads, the hot path, use up their tiles and so touch neither the cache nor a lock.
            decoded = self._decoded(tile) if part == tile else self._kept(tile)
            pixels[part.within(region)] = decoded[part.within(tile)]
        return pixels

    def clear(self) -> None:
        with self._lock:
            self._cache.clear()

    def _decoded(self, tile: Region) -> Pixels:
        try:
            pixels = self._decode(tile)
            if pixels.shape[0] < tile.height or pixels.shape[1] < tile.width:
                raise ValueError(f"it holds only {pixels.shape[1]}×{pixels.shape[0]} pixels")
        except (WsisrError, MemoryError):
            raise
        except Exception as error:  # Each codec has error types of its own.
            if isinstance(error, OSError) and error.errno:  # The disk's fault: filling would hide it.
                raise slide_error(self._path, error) from error
            raise corrupt_tile(self._path, tile, error) from error
        return pixels

    def _kept(self, tile: Region) -> Pixels:
        with self._lock:
            kept = self._cache.setdefault(tile, _Kept())
            self._cache.move_to_end(tile)
            if len(self._cache) > self._capacity:
                self._cache.popitem(last=False)
        with kept.lock:  # A strip can be the whole image, which only one thread should decode.
            if kept.pixels is None:
                kept.pixels = self._decoded(tile)
            return kept.pixels
