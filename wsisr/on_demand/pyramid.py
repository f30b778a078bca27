"""Every level of an upscaled slide, computed as it is read and kept for a while."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial, reduce
from itertools import groupby
from typing import NamedTuple

import numpy as np

from wsisr.caching import Cache, PerProcess
from wsisr.geometry import Region
from wsisr.records import Pixels
from wsisr.slides.levels import shrunk
from wsisr.slides.pyramid import halved, level_sizes
from wsisr.threads import model_threads
from wsisr.upscaled.slide import UpscaledSlide

CACHE_BYTES = 128 << 20
RUN = 8
"""Tiles side by side that one thread computes together."""

_threads = PerProcess(model_threads)


class TileKey(NamedTuple):
    slide: object
    level: int
    x: int
    y: int


def tile_cache(side: int) -> Cache[TileKey, Pixels]:
    return Cache(CACHE_BYTES // (3 * side * side))


class Pyramid:
    """The levels are those of a written output. Those finer than the source have its very pixels too."""

    def __init__(self, slide: UpscaledSlide, cache: Cache[TileKey, Pixels] | None = None) -> None:
        """Several slides can share one `cache`, and so its bound."""
        self.slide, self.sizes = slide, level_sizes(slide.info.size)
        self._cache, self._own = cache or tile_cache(slide.info.source_chunk.width), object()
        # The slide is closed when the last reader lets go of this, and so never in the middle of a read.
        weakref.finalize(self, slide.close).atexit = False

    def read(self, region: Region, level: int = 0) -> Pixels:
        """A region inside a level, in its pixels."""
        return self.begin(region, level)()

    def begin(self, region: Region, level: int = 0) -> Callable[[], Pixels]:
        """Sets the threads to work on a `read`, and returns the function that waits for it."""
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        if 1 << level >= self.slide.scale:  # That needs no model, so no thread need import torch.
            return partial(self._from_source, region, level, pixels)
        wanted, threads = region.scaled(1 << level), _threads.get()
        work = [threads.submit(self._paste, run, level, wanted, pixels) for run in self._runs(wanted)]
        return partial(_awaited, work, pixels)

    def _runs(self, region: Region) -> Iterator[list[Region]]:
        for _, tiles in groupby(self.slide.tiles(region), key=lambda tile: tile.y):
            row = list(tiles)
            yield from (row[first : first + RUN] for first in range(0, len(row), RUN))

    def _paste(self, run: list[Region], level: int, wanted: Region, pixels: Pixels) -> None:
        """`wanted` is what `pixels` shows, at level 0."""
        keys = [TileKey(self._own, 0, tile.x, tile.y) for tile in run]
        for tile, kept in zip(run, self._cache.get_all(keys, self._computed), strict=True):
            part = tile.clipped(wanted)
            piece = kept[part.within(tile)]
            for _ in range(level):
                piece = halved(piece)
            pixels[part.reduced(1 << level).within(wanted.reduced(1 << level))] = piece

    def _computed(self, missing: list[TileKey]) -> Iterator[Pixels]:
        size = self.slide.info.source_chunk
        tiles = (Region(key.x, key.y, *size) for key in missing)
        # Neighbours lie as far apart in the row as they do in the list.
        for _, group in groupby(enumerate(tiles), key=lambda each: each[1].x - each[0] * size.width):
            neighbours = [tile for _, tile in group]
            enlarged = self.slide.enlarge(reduce(Region.joined, neighbours))
            self.slide.check_unchanged()
            yield from (np.ascontiguousarray(enlarged.pixels(tile)) for tile in neighbours)

    def _from_source(self, region: Region, level: int, pixels: Pixels) -> Pixels:
        """In fixed squares, so that a pixel does not depend on the region that it is read in."""
        slide, bounds = self.slide, Region.of(self.sizes[level])

        def reduced(place: Region, _: TileKey) -> Pixels:
            shown = slide.provenance.in_source(place.scaled(1 << level)).clipped(slide.window)
            if 1 << level == slide.scale:
                kept = slide.source.read(shown)
            else:
                kept = shrunk(slide.source.levels, slide.source.read, shown, place.size)
            slide.check_unchanged()
            return kept

        for cell in region.cells(slide.info.source_chunk):
            place = cell.clipped(bounds)
            kept = self._cache.get(TileKey(self._own, level, cell.x, cell.y), partial(reduced, place))
            part = place.clipped(region)
            pixels[part.within(region)] = kept[part.within(place)]
        return pixels


def _awaited(work: list[Future[None]], pixels: Pixels) -> Pixels:
    try:
        for future in work:
            future.result()
    finally:  # After an error or Ctrl-C, the rest is not wanted.
        for future in work:
            future.cancel()
    return pixels
