"""Where the patches of a dataset lie: their top left corners, as x and y in the upscaled slide's pixels."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wsisr.errors import UsageError
from wsisr.geometry import Size
from wsisr.slides.tissue import TissueMap
from wsisr.upscaled.slide import UpscaledSlide

LARGEST_PATCH = 16384
LARGEST_GRID = 1 << 25
"""Positions on one slide."""

Corners = NDArray[np.int64]


def grid_corners(slide: UpscaledSlide, size: int, stride: int, tissue: float) -> Corners:
    """Row by row, the whole patches of which at least the share `tissue` is tissue."""
    xs, ys = (np.arange(0, length - size + 1, stride) for length in slide.info.size)
    if len(xs) * len(ys) > LARGEST_GRID:
        raise UsageError(
            f"{slide.path}: a stride of {stride} gives {len(xs) * len(ys):,} positions, "
            f"and the limit is {LARGEST_GRID:,}"
        )
    wanted = np.ones((len(ys), len(xs)), bool)
    if tissue and wanted.size:
        window, scale = slide.window, slide.scale
        found = TissueMap.of(slide.source, window)
        wanted = found.shares(xs // scale, ys // scale, Size(size, size).reduced(scale)) >= tissue
    rows, columns = wanted.nonzero()
    return np.stack([xs[columns], ys[rows]], 1)


def given_corners(slide: UpscaledSlide, size: int, coordinates: ArrayLike) -> Corners:
    """A patch may reach over the slide's edge, but one that misses the slide is a mistake."""
    wrong = UsageError(f"{slide.path}: each slide's coordinates must be a list of x and y, in whole pixels")
    try:
        corners = np.asarray(
            list(coordinates) if isinstance(coordinates, Iterator) else coordinates, np.float64
        )
    except (TypeError, ValueError) as error:
        raise wrong from error
    if corners.size and (corners.shape[1:] != (2,) or (corners != corners.round()).any()):
        raise wrong
    corners = corners.reshape(-1, 2)
    if len(missing := corners[((corners <= -size) | (corners >= slide.info.size)).any(1)]):
        x, y = missing[0]
        raise UsageError(
            f"{slide.path}: the patch at {x:.0f},{y:.0f} lies outside its {slide.info.size} upscaled pixels"
        )
    return corners.astype(np.int64)
