"""Lays a finer scan over a coarser one: as a whole from their overviews, then tile by tile at full size."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.linalg import inv

from wsisr.data.registration import warping
from wsisr.data.registration.colour import colour_map
from wsisr.data.registration.matching import register, register_nearby
from wsisr.data.registration.refinement import MIN_SIDE
from wsisr.data.registration.warping import Floats, Transform, footprint, interior, shift, warp, zoom
from wsisr.errors import DataError
from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides import Slide

_OVERVIEW = 1024
_CONTEXT = 96
"""The least side on which a tile's place and colours are fitted, where the scans have room."""
_DRIFT = 6
"""How many coarse pixels a tile may lie from where the overviews put it, beyond one of their own pixels."""
_MIN_CORRELATION = 0.7
_MAX_STRAIN = 0.5
"""In coarse pixels. More is a stitching seam, or tissue that moved between the scans."""


class Scan:
    """An open slide with its overview, which is read once."""

    def __init__(self, slide: Slide, magnification: float) -> None:
        self.slide, self.magnification = slide, magnification
        self.overview = slide.overview(_OVERVIEW)
        self.grey = _grey(self.overview)
        self.from_overview = zoom(*np.divide(slide.info.size, warping.size_of(self.overview)))


class Placed(NamedTuple):
    """A finer scan's pixels under one coarse tile, in the coarse scan's colours."""

    pixels: Floats
    transform: Transform
    """From the tile to `pixels`."""
    size: Size

    def at(self, factor: int) -> Pixels:
        size = Region.of(self.size).scaled(factor).size
        return (
            np.rint(warp(self.pixels, self.transform @ zoom(1 / factor), size)).clip(0, 255).astype(np.uint8)
        )


@dataclass(frozen=True)
class Pair:
    coarse: Scan
    fine: Scan
    transform: Transform
    """From the coarse scan to the fine one."""

    @property
    def ratio(self) -> float:
        return warping.magnification(self.transform)

    @property
    def factor(self) -> int:
        """The power of two nearest to `ratio`."""
        return 1 << max(0, round(math.log2(self.ratio)))

    @property
    def overlap(self) -> Region:
        """In the coarse scan. A pixel's grace keeps rounding from trimming two scans of the same field."""
        return interior(inv(self.transform), self.fine.slide.bounds.grown(1)).clipped(
            self.coarse.slide.bounds
        )

    def place(self, tile: Region) -> Placed | None:
        """None if the scans do not agree there."""
        window = tile.grown(max(0, _CONTEXT - tile.width) // 2).clipped(self.overlap)
        reach = _DRIFT + math.ceil(warping.magnification(self.coarse.from_overview))
        searched = window.grown(reach)
        fine = self.fine.slide.read_mirrored(source := self._read_for(self.transform, searched))
        to_fine = shift(-source.x, -source.y) @ self.transform @ shift(searched.x, searched.y)
        target = self.coarse.slide.read(window)
        match = register_nearby(_grey(target), warp(_grey(fine), to_fine, searched.size))
        if match is None or match.correlation < _MIN_CORRELATION or match.strain > _MAX_STRAIN:
            return None

        transform = to_fine @ match.transform
        tile = tile.moved(-window.x, -window.y)
        scanned = self.fine.slide.bounds.moved(-source.x, -source.y).grown(math.ceil(self.ratio) + 1)
        if not scanned.contains(footprint(transform, tile)):
            return None
        used = self._read_for(transform, Region.of(window.size)).clipped(Region.of(source.size))
        pixels = fine[used.within(Region.of(source.size))].astype(np.float32)
        transform = shift(-used.x, -used.y) @ transform
        recolour = colour_map(warp(pixels, transform, window.size), target)
        return Placed(recolour(pixels), transform @ shift(tile.x, tile.y), tile.size)

    @staticmethod
    def _read_for(transform: Transform, region: Region) -> Region:
        return footprint(transform, region.grown(warping.LOBES))


def align(coarse: Scan, fine: Scan) -> Pair:
    """Raises `DataError` with the reason if the two make no pair."""
    if min(*coarse.slide.info.size, *fine.slide.info.size) < MIN_SIDE:
        raise DataError(f"each side must be {MIN_SIDE} pixels or more")
    for guess in _guesses(coarse, fine):
        found = register(coarse.grey, fine.grey, inv(fine.from_overview) @ guess @ coarse.from_overview)
        if found is not None:
            pair = Pair(coarse, fine, fine.from_overview @ found @ inv(coarse.from_overview))
            if pair.factor == 1:
                raise DataError(f"the second has {pair.ratio:.2f} times the first's resolution, too little")
            return pair
    raise DataError("they do not align")


def _guesses(coarse: Scan, fine: Scan) -> list[Transform]:
    """From the pixel sizes, the folder names, and the sizes if the field is the same. Any may be wrong."""
    low, high = coarse.slide.info, fine.slide.info
    guesses = [zoom(low.mpp.x / high.mpp.x, low.mpp.y / high.mpp.y)] if low.mpp and high.mpp else []
    for ratio in (fine.magnification / coarse.magnification, math.sqrt(high.size.area / low.size.area)):
        if not any(np.allclose(guess, zoom(ratio), rtol=0.03) for guess in guesses):
            guesses.append(zoom(ratio))
    return guesses


def _grey(image: Pixels) -> Floats:
    return image.astype(np.float32) @ np.full(3, 1 / 3, np.float32)
