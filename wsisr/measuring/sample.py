"""Measures an image on a sample of its tissue and glass, which depends on nothing but its pixels."""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np

from wsisr.errors import CorruptTileError
from wsisr.geometry import Region, Size
from wsisr.measuring.meter import Meter
from wsisr.measuring.planes import squares
from wsisr.measuring.signs import SIDE, signs_of
from wsisr.records import Degradation, Measures, Pixels
from wsisr.slides import Slide

CROPS = 12
AREA_EACH = 256 * 256
"""A small image has one crop of tissue for each such area."""
PROBES = 256
PROBE_SIDE = 32
CONTRAST = 7
"""Grey levels between the parts of a probe, above which it has found tissue."""
_IN_A_ROW = 4
"""Probes that share their rows, which in a file of strips are decoded together."""

type Read = Callable[[Region], Pixels | None]


def measure_slide(slide: Slide, meter: Meter) -> Measures:
    def read(region: Region) -> Pixels | None:
        try:
            return slide.read(region)
        except CorruptTileError:  # It matters only if it is asked for.
            return None

    return _measured(read, slide.info.size, slide.info.degradation, meter)


def measure_image(pixels: Pixels, container: Degradation, meter: Meter) -> Measures:
    bounds = Region(0, 0, pixels.shape[1], pixels.shape[0])
    return _measured(lambda region: pixels[region.within(bounds)], bounds.size, container, meter)


def _measured(read: Read, size: Size, container: Degradation, meter: Meter) -> Measures:
    crops = [crop for crop in map(read, _sample(read, size)) if crop is not None]
    blank = np.zeros((1, 1, 3), np.uint8)
    return meter.read([signs_of(crop, container) for crop in crops or [blank]])


def _sample(read: Read, size: Size) -> list[Region]:
    """Crops of tissue, and a few of glass."""
    wanted = min(CROPS, -(-size.area // AREA_EACH))
    probed: set[Region] = set()
    tissue: list[Region] = []
    glass: list[Region] = []
    # Where tissue is scarce, more is sought around what was found.
    for cell in islice(chain(_spread(size), _around(tissue, size)), 2 * PROBES):
        if len(tissue) == wanted:
            break
        if cell in probed:
            continue
        probed.add(cell)
        if (probe := read(_middle(cell))) is None:
            continue
        if shows_tissue(probe):
            tissue.append(cell)
        elif probe.min() < 255:  # An area that was not scanned has no noise to show.
            glass.append(cell)
    return tissue + glass[: max(wanted // 3, (wanted - len(tissue) + 1) // 2)] or [_cell(0, 0, size)]


def _spread(size: Size) -> Iterator[Region]:
    """Cells that cover the image evenly, however few are taken."""
    across, down = size.reduced(SIDE)
    for index in range(min(PROBES, 4 * _IN_A_ROW * across * down)):
        x, y = (0.5 + index * 0.754878) % 1, (0.5 + index // _IN_A_ROW * 0.618034) % 1
        yield _cell(int(x * across) * SIDE, int(y * down) * SIDE, size)


def _around(found: list[Region], size: Size) -> Iterator[Region]:
    for cell in found:  # It grows meanwhile.
        for x, y in ((SIDE, 0), (-SIDE, 0), (0, SIDE), (0, -SIDE)):
            yield _cell(cell.x + x, cell.y + y, size)


def _cell(x: int, y: int, size: Size) -> Region:
    width, height = (min(SIDE, length) for length in size)
    return Region(min(max(x, 0), size.width - width), min(max(y, 0), size.height - height), width, height)


def _middle(cell: Region) -> Region:
    width, height = (min(PROBE_SIDE, length) for length in cell.size)
    return Region(cell.x + (cell.width - width) // 2, cell.y + (cell.height - height) // 2, width, height)


def shows_tissue(pixels: Pixels) -> bool:
    """By the contrast between squares of 8 pixels, in whose means noise is averaged away."""
    sums = squares(pixels[..., 1].astype(np.float32), min(8, *pixels.shape[:2]))
    return bool(np.ptp(sums.mean(1)) > CONTRAST)
