"""Where a slide has tissue, which is what is worth training on, scoring or cutting into patches."""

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


def is_tissue(pixels: Pixels) -> np.ndarray:
    red, green, blue = pixels.transpose(2, 0, 1)
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    return (darkest < _GLASS) & (brightest > _UNLIT)


class TissueMap:
    def __init__(self, overview: Pixels, size: Size) -> None:
        """From a small picture of an image of this `size`."""
        tissue = is_tissue(overview)
        self.size, self._reduced = size, Size(*tissue.shape[::-1])
        self._sums = np.pad(
            tissue.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), ((1, 0), (1, 0))
        )

    @classmethod
    def of(cls, slide: Slide, region: Region | None = None) -> TissueMap:
        return cls(slide.overview(_OVERVIEW, region), (region or slide.bounds).size)

    def shares(self, xs: np.ndarray, ys: np.ndarray, size: Size) -> np.ndarray:
        """Row × column: how much is tissue of the cells of this `size` that begin at `xs` and `ys`."""
        (left, right), (top, bottom) = (
            (starts * reduced // length, -(-(starts + side) * reduced // length))
            for starts, side, reduced, length in zip((xs, ys), size, self._reduced, self.size, strict=True)
        )
        rows = self._sums[bottom] - self._sums[top]
        return (rows[:, right] - rows[:, left]) / np.outer(bottom - top, right - left)

    def sample(self, side: int, count: int, seed: int) -> list[Region]:
        """`count` squares, clipped if the image is smaller. They overlap only when the tissue is used up.

        Squares that are mostly tissue come first, then those with some. With no tissue they lie anywhere.
        """
        rng = np.random.default_rng(seed)
        size = Size(min(side, self.size.width), min(side, self.size.height))
        regions: list[Region] = []
        grids = 0
        while len(regions) < count:  # Each round lays a new grid, whose cells cannot overlap each other.
            axes = zip(self.size, size, self._reduced, strict=True)
            xs, ys = (_starts(*axis, rng, packed=not grids) for axis in axes)
            grids += 1
            share = self.shares(xs, ys, size).ravel()
            mostly = rng.permutation(np.flatnonzero(share >= _MOSTLY))
            partly = np.flatnonzero((share > 0) & (share < _MOSTLY))
            chosen = np.concatenate([mostly, partly[np.argsort(-share[partly], kind="stable")]])
            if not chosen.size and (grids > _TRIES or not self._sums[-1, -1]):
                chosen = rng.permutation(share.size)
            for cell in chosen[: count - len(regions)]:
                regions.append(Region(int(xs[cell % len(xs)]), int(ys[cell // len(xs)]), *size))
        return regions


def _starts(length: int, side: int, reduced: int, rng: np.random.Generator, *, packed: bool) -> np.ndarray:
    """Of a grid's cells along one axis. `packed` fits the most."""
    step = max(side, length // reduced)
    slack = (length - side) % step if packed else min(length - side, step - 1)
    return np.arange(rng.integers(slack + 1), length - side + 1, step)
