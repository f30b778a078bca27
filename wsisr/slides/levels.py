"""A slide's own levels, and small pictures made from them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wsisr.geometry import Region, Size
from wsisr.records import Pixels

_BAND_SIDE = 2048
_LARGEST_FACTOR = 512
_ROUNDING = 1.01
"""Scanners round the sizes of their levels, so a quarter can be a little less than a quarter."""


class Level(NamedTuple):
    """The slide's bounds at one resolution."""

    size: Size
    source_chunk: Size


def shrunk(
    levels: Sequence[Level], read: Callable[[Region, int], Pixels], region: Region, size: Size
) -> Pixels:
    """A region of level 0 at a smaller `size`, averaged from the smallest level that is fine enough."""
    from PIL import Image

    full, downsample = levels[0].size, max(region.width / size.width, region.height / size.height)
    fine_enough = (i for i, each in enumerate(levels) if max(each.size) * downsample * _ROUNDING >= max(full))
    index = min(fine_enough, key=lambda i: levels[i].size.area)
    level = levels[index]
    across, down = level.size.width / full.width, level.size.height / full.height
    left, top, right, bottom = region.x * across, region.y * down, region.right * across, region.bottom * down
    step = downsample * max(level.size) / max(full)
    factor = min(max(1, int(step)), _LARGEST_FACTOR)
    covered = Region(int(left), int(top), math.ceil(right) - int(left), math.ceil(bottom) - int(top))
    # The filter reaches past the region, so that regions side by side join without a seam.
    area = covered.grown(math.ceil(step)).aligned(factor).clipped(Region.of(level.size))
    # Strips are read at their full width, so that each is decoded once.
    width = min(level.size.width, max(_BAND_SIDE, level.source_chunk.width))
    band = Region(0, 0, width, max(1, _BAND_SIDE**2 // width)).aligned(factor).size
    reduced = Image.new("RGB", area.size.reduced(factor))
    for cell in area.cells(band):
        part = cell.clipped(area)
        corner = (part.x - area.x) // factor, (part.y - area.y) // factor
        reduced.paste(Image.fromarray(read(part, index)).reduce(factor), corner)
    box = np.array([left - area.x, top - area.y, right - area.x, bottom - area.y]) / factor
    left, top, right, bottom = np.minimum(box, reduced.size * 2)
    return np.array(reduced.resize(size, Image.Resampling.HAMMING, (left, top, right, bottom)))
