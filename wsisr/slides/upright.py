"""A scan turned and mirrored as its TIFF Orientation tag asks."""

from dataclasses import replace

import numpy as np

from wsisr.errors import CorruptTileError
from wsisr.geometry import Region, Size
from wsisr.records import Pixels, PixelSize
from wsisr.slides.base import Slide
from wsisr.slides.levels import Level

TURNS = {2: "x", 3: "xy", 4: "y", 5: "t", 6: "yt", 7: "xyt", 8: "xt"}
"""By the tag's value, in EXIF too: the stored axes to reverse, and whether then to transpose."""


def turned(pixels: Pixels, turn: str) -> Pixels:
    """A view, by one of `TURNS`."""
    pixels = np.flip(pixels, tuple("yx".index(axis) for axis in turn if axis != "t"))
    return pixels.swapaxes(0, 1) if "t" in turn else pixels


class UprightSlide(Slide):
    def __init__(self, stored: Slide, orientation: int) -> None:
        self._stored, self._turn = stored, TURNS[orientation]
        self.path, self.stamps = stored.path, stored.stamps
        self.planes, self.assumes_rgb = stored.planes, stored.assumes_rgb
        order, info = -1 if "t" in self._turn else 1, stored.info
        self.levels = [Level(*(Size(*size[::order]) for size in level)) for level in stored.levels]
        notice = f"it was turned upright by its Orientation tag ({orientation}), which some viewers ignore"
        self.info = replace(
            info,
            size=self.levels[0].size,
            source_chunk=self.levels[0].source_chunk,
            mpp=info.mpp and PixelSize(*info.mpp[::order]),
            orientation=orientation,
            notices=(*info.notices, notice),
        )

    @property
    def as_stored(self) -> Slide:
        return self._stored

    def close(self) -> None:
        self._stored.close()

    def _read(self, region: Region, level: int) -> Pixels:
        try:
            pixels = self._stored.read(self._reversed(self._transposed(region), level), level)
        except CorruptTileError as error:
            error.region = self._transposed(self._reversed(error.region, level))
            raise
        return np.ascontiguousarray(turned(pixels, self._turn))

    def _transposed(self, region: Region) -> Region:
        return Region(region.y, region.x, region.height, region.width) if "t" in self._turn else region

    def _reversed(self, region: Region, level: int) -> Region:
        width, height = self._stored.levels[level].size
        x = width - region.right if "x" in self._turn else region.x
        return Region(x, height - region.bottom if "y" in self._turn else region.y, *region.size)
