"""Finds places that are worth training or scoring on."""

import numpy as np

from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Slide

_OVERVIEW = 2048
_GLASS = 215
"""Bare glass is brighter than this in every channel."""
_UNLIT = 20
"""A black background, or an area that was not scanned, is darker than this in every channel."""
_MOSTLY = 0.5
_TRIES = 16
"""A grid leaves a margin, which can hold all the tissue there is."""


def sample_tissue(slide: Slide, side: int, count: int, seed: int) -> list[Region]:
    """`count` squares, clipped if the slide is smaller. They overlap only when the tissue has no room left.

    Squares that are mostly tissue come first, then those with some. With no tissue they lie anywhere.
    """
    rng = np.random.default_rng(seed)
    whole = slide.info.size
    size = Size(min(side, whole.width), min(side, whole.height))
    tissue = _tissue(slide.overview(_OVERVIEW))
    sums = np.pad(tissue.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), ((1, 0), (1, 0)))
    regions: list[Region] = []
    grids = 0
    while len(regions) < count:  # Each round lays a new grid, whose cells cannot overlap each other.
        xs, left, right = _cells(whole.width, size.width, tissue.shape[1], rng, packed=not grids)
        ys, top, bottom = _cells(whole.height, size.height, tissue.shape[0], rng, packed=not grids)
        grids += 1
        rows = sums[bottom] - sums[top]
        share = ((rows[:, right] - rows[:, left]) / np.outer(bottom - top, right - left)).ravel()
        mostly = rng.permutation(np.flatnonzero(share >= _MOSTLY))
        partly = np.flatnonzero((share > 0) & (share < _MOSTLY))
        chosen = np.concatenate([mostly, partly[np.argsort(-share[partly], kind="stable")]])
        if not chosen.size and (grids > _TRIES or not sums[-1, -1]):
            chosen = rng.permutation(share.size)
        for cell in chosen[: count - len(regions)]:
            regions.append(Region(int(xs[cell % len(xs)]), int(ys[cell // len(xs)]), *size))
    return regions


def _tissue(overview: Pixels) -> np.ndarray:
    red, green, blue = overview.transpose(2, 0, 1)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return (darkest < _GLASS) & (brightest > _UNLIT)


def _cells(
    length: int, side: int, reduced: int, rng: np.random.Generator, *, packed: bool
) -> tuple[np.ndarray, ...]:
    """Along one axis: where cells start, and their extent in the overview. `packed` fits the most."""
    step = max(side, length // reduced)
    slack = (length - side) % step if packed else min(length - side, step - 1)
    starts = np.arange(rng.integers(slack + 1), length - side + 1, step)
    return starts, starts * reduced // length, -(-(starts + side) * reduced // length)
