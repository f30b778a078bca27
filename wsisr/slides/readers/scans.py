"""Tells a file's scans from its levels, thumbnails, labels and macros, where no name does."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from wsisr.geometry import Size
from wsisr.records import PixelSize
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks

LARGEST_LABEL = 25_000_000
"""In pixels."""
COARSEST_SCAN_MPP = 5.0


class Shape(NamedTuple):
    size: Size
    mpp: PixelSize | None
    is_tiled: bool = True
    has_levels: bool = False

    @property
    def is_fine(self) -> bool:
        """Whether it has a microscope's pixel size."""
        return bool(self.mpp and self.mpp.x <= COARSEST_SCAN_MPP)


class Shaped(Protocol):
    @property
    def shape(self) -> Shape: ...


class Choice(NamedTuple):
    place: int
    """Among all the shapes."""
    notices: tuple[str, ...]


def unmarked[T: Shaped](images: Sequence[T], is_marked: Callable[[T], bool], scan: int | None) -> Sequence[T]:
    """Those that the file does not call labels, levels and the like."""
    kept = [each for each in images if not is_marked(each)]
    largest = max(images, key=lambda each: each.shape.size.area)
    if kept and largest.shape.is_fine and not any(each.shape.is_fine for each in kept):
        # A scan can be called "kidney overview".
        return [each for each in images if each is largest or not is_marked(each)]
    if not (kept or scan or largest.shape.is_fine or largest.shape.size.area > LARGEST_LABEL):
        raise Refusal("holds only what it calls a label, macro or overview; --scan 1 reads that all the same")
    return kept or images


def choose(shapes: Sequence[Shape], scan: int | None) -> Choice:
    """`scan` counts the scans alone, from 1."""
    fine = [each for each in shapes if each.is_fine]
    main = max(fine or shapes, key=lambda each: each.size.area)
    main = main._replace(has_levels=any(_is_level(each, main) for each in shapes) or main.has_levels)
    scans = [
        place
        for place, shape in enumerate(shapes)
        if not (_is_side_picture(shape, main) or any(_is_level(shape, other) for other in shapes))
    ]
    others = len(shapes) - len(scans)
    notices = (f"its other images ({others}) were taken for levels, labels or overviews",) * bool(others)
    return Choice(scans[checks.choose_scan([shapes[place].size for place in scans], scan)], notices)


def _is_level(shape: Shape, of: Shape) -> bool:
    """It has the same proportions, and covers the same area if it tells."""
    factor = max(of.size) / max(shape.size)
    if factor < 1.9 or any(abs(a - b / factor) > 1.5 for a, b in zip(shape.size, of.size, strict=True)):
        return False
    return not shape.mpp or bool(of.mpp and math.isclose(shape.mpp.x, of.mpp.x * factor, rel_tol=0.05))


def _is_side_picture(shape: Shape, main: Shape) -> bool:
    """It lacks what the scanner gave the scan: a microscope's pixel size, tiles or levels."""
    if shape.is_fine or (shape.mpp and main.mpp):
        return main.is_fine and not shape.is_fine
    lacks = bool(main.mpp) + (main.is_tiled > shape.is_tiled) + (main.has_levels > shape.has_levels)
    return shape.size.area <= LARGEST_LABEL and lacks >= (1 if shape.size.area < main.size.area else 2)
