"""A small picture of a whole slide."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Level, filled

_BLOCK_SIDE = 2048
_LARGEST_FACTOR = 512


def overview(levels: Sequence[Level], longest: int) -> Pixels:
    """Averages the smallest level that is large enough, block by block. The first level is the full one."""
    full = levels[0].size
    scale = min(1.0, longest / max(full))
    target = Size(*(max(1, round(side * scale)) for side in full))
    level = min((each for each in levels if max(each.size) >= max(target)), key=lambda each: each.size.area)
    factor = min(max(level.size) // max(target), _LARGEST_FACTOR)
    # Strips are read at their full width, so that each is decoded once.
    width = min(level.size.width, max(_BLOCK_SIDE, level.tile.width))
    block = Region(0, 0, width, max(1, _BLOCK_SIDE**2 // width)).aligned(factor).size
    bounds = Region.of(level.size)
    reduced = Image.new("RGB", level.size.reduced(factor))
    for cell in bounds.cells(block):
        pixels, _ = filled(level.read, cell.clipped(bounds))
        reduced.paste(Image.fromarray(pixels).reduce(factor), (cell.x // factor, cell.y // factor))
    box = (0, 0, level.size.width / factor, level.size.height / factor)
    return np.array(reduced.resize(target, Image.Resampling.HAMMING, box))
