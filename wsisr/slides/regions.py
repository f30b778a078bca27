"""Reads regions that reach past an image's edge, or over its corrupt tiles."""

from collections.abc import Callable

import numpy as np

from wsisr.errors import CorruptTileError
from wsisr.geometry import Region
from wsisr.records import Pixels

type Read = Callable[[Region], Pixels]

WHITE = 255


def mirrored(read: Read, bounds: Region, region: Region) -> Pixels:
    """`region` of the endless image that repeats `bounds` by reflection, as numpy's "symmetric" does."""
    if bounds.contains(region):
        return read(region)

    def folded(start: int, stop: int, length: int) -> np.ndarray:
        phase = np.arange(start, stop) % (2 * length)
        return np.minimum(phase, 2 * length - 1 - phase)

    columns = folded(region.x - bounds.x, region.right - bounds.x, bounds.width)
    rows = folded(region.y - bounds.y, region.bottom - bounds.y, bounds.height)
    x, y = int(columns.min()), int(rows.min())
    # The mirror can show more of the slide than the region's own overlap with it.
    shown = Region(x, y, int(columns.max()) + 1 - x, int(rows.max()) + 1 - y)
    pixels = read(shown.moved(bounds.x, bounds.y)).take(rows - y, axis=0)
    # Picking columns one by one is slow, so those inside the slide go as one slice.
    left = min(max(bounds.x - region.x, 0), region.width)
    right = min(max(bounds.right - region.x, left), region.width)
    start = region.x - bounds.x - x
    before, after = (pixels.take(outside - x, axis=1) for outside in (columns[:left], columns[right:]))
    return np.concatenate([before, pixels[:, start + left : start + right], after], axis=1)


def mirrored_crop(image: Pixels, region: Region) -> Pixels:
    """The same of an image in memory."""
    bounds = Region(0, 0, image.shape[1], image.shape[0])
    return mirrored(lambda part: image[part.within(bounds)], bounds, region)


def filled(read: Read, region: Region) -> tuple[Pixels, list[Region]]:
    """The pixels of `region` with corrupt tiles white, and those tiles in reading order."""
    pixels = np.full((region.height, region.width, 3), WHITE, np.uint8)
    corrupt: set[Region] = set()
    pending = [region]
    while pending:
        part = pending.pop()
        try:
            pixels[part.within(region)] = read(part)
        except CorruptTileError as error:
            bad = error.region.clipped(part)
            if not bad.area:
                raise
            corrupt.add(error.region)
            around = (
                Region(part.x, part.y, part.width, bad.y - part.y),
                Region(part.x, bad.y, bad.x - part.x, bad.height),
                Region(bad.right, bad.y, part.right - bad.right, bad.height),
                Region(part.x, bad.bottom, part.width, part.bottom - bad.bottom),
            )
            pending += [rest for rest in around if rest.area]
    return pixels, sorted(corrupt, key=lambda tile: (tile.y, tile.x))
