"""Lays a finer scan over a coarser one: as a whole from their overviews, then crop by crop at full size."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.linalg import inv

from wsisr.data.registration import warping
from wsisr.data.registration.colour import colour_map
from wsisr.data.registration.keypoints import SIDES, agreed_transform, find_keypoints
from wsisr.data.registration.matching import register, register_nearby
from wsisr.data.registration.refinement import MIN_SIDE
from wsisr.data.registration.warping import Floats, Transform, footprint, interior, shift, warp, zoom
from wsisr.errors import CorruptTileError, DataError
from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides import Slide

_OVERVIEW = 1024
_CONTEXT = 96
"""The least side on which a crop's place and colours are fitted, where the scans have room."""
_DRIFT = 6
"""How many coarse pixels a crop may lie from where the overviews put it, beyond one of their own pixels."""
_MIN_CORRELATION = 0.7
_MAX_STRAIN = 0.5
"""In coarse pixels. More is a stitching seam, or tissue that moved between the scans."""


class Scan:
    """An open slide with its overview, which is read once."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        self.damage: CorruptTileError | None = None
        try:
            self.overview = slide.overview(_OVERVIEW, fill_corrupt=False)
        except CorruptTileError as error:  # The rest of it may still serve.
            self.overview, self.damage = slide.overview(_OVERVIEW), error
        self.grey = _grey(self.overview)
        self.keypoints = cache(partial(find_keypoints, self.grey))
        self.from_overview = zoom(*np.divide(slide.info.size, warping.size_of(self.overview)))

    def overview_of(self, region: Region) -> Pixels:
        whole = Region.of(warping.size_of(self.overview))
        return self.overview[footprint(inv(self.from_overview), region).clipped(whole).within(whole)]


class Placed(NamedTuple):
    """A finer scan's pixels under one coarse crop, in the coarse scan's colours."""

    pixels: Floats
    transform: Transform
    """From the crop to `pixels`."""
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

    def place(self, crop: Region) -> Placed | None:
        """None if the scans do not agree there."""
        window = crop.grown(max(0, _CONTEXT - crop.width) // 2).clipped(self.overlap)
        reach = _DRIFT + math.ceil(warping.magnification(self.coarse.from_overview))
        searched = window.grown(reach)
        fine = self.fine.slide.read_mirrored(source := self._read_for(self.transform, searched))
        to_fine = shift(-source.x, -source.y) @ self.transform @ shift(searched.x, searched.y)
        target = self.coarse.slide.read(window)
        match = register_nearby(_grey(target), warp(_grey(fine), to_fine, searched.size))
        if match is None or match.correlation < _MIN_CORRELATION or match.strain > _MAX_STRAIN:
            return None

        transform = to_fine @ match.transform
        crop = crop.moved(-window.x, -window.y)
        scanned = self.fine.slide.bounds.moved(-source.x, -source.y).grown(math.ceil(self.ratio) + 1)
        if not scanned.contains(footprint(transform, crop)):
            return None
        used = self._read_for(transform, Region.of(window.size)).clipped(Region.of(source.size))
        pixels = fine[used.within(Region.of(source.size))].astype(np.float32)
        transform = shift(-used.x, -used.y) @ transform
        recolour = colour_map(warp(pixels, transform, window.size), target)
        return Placed(recolour(pixels), transform @ shift(crop.x, crop.y), crop.size)

    @staticmethod
    def _read_for(transform: Transform, region: Region) -> Region:
        return footprint(transform, region.grown(warping.LOBES))


def align(coarse: Scan, fine: Scan) -> Pair:
    """Raises `DataError` with the reason if the two make no pair."""
    if min(*coarse.slide.info.size, *fine.slide.info.size) < MIN_SIDE:
        raise DataError(f"each side must be {MIN_SIDE} pixels or more")
    for first, second in SIDES:
        fixed, moving = coarse.keypoints(first), fine.keypoints(second)
        guess = agreed_transform(fixed, moving) if fixed and moving else None
        if guess is not None and (found := register(coarse.grey, fine.grey, guess)) is not None:
            pair = Pair(coarse, fine, fine.from_overview @ found @ inv(coarse.from_overview))
            if pair.factor == 1:
                raise DataError(f"the second has {pair.ratio:.2f} times the first's resolution, too little")
            return pair
    raise DataError("they do not align")


def _grey(image: Pixels) -> Floats:
    return image.astype(np.float32) @ np.full(3, 1 / 3, np.float32)
