"""Signs of harm in an output that rest on no assumption of its model's, each beside bicubic's."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from wsisr.geometry import Region
from wsisr.measuring.compression import BLOCK
from wsisr.measuring.planes import Floats, planes_of
from wsisr.records import Pixels

EVEN = 5
"""Grey levels. Where the scan, with its noise averaged away, varies by less, it shows glass."""
EDGE = 40
"""Where it varies by more within two pixels, it shows an edge."""
ENOUGH = 1000
"""Output pixels that a sign needs."""


class Views(NamedTuple):
    """One tile."""

    region: Region
    """In the scan."""
    scan: Pixels
    output: Pixels
    bicubic: Pixels

    @property
    def scale(self) -> int:
        return len(self.output) // len(self.scan)

    def enlarged(self, plane: np.ndarray) -> np.ndarray:
        return plane.repeat(self.scale, 0).repeat(self.scale, 1)


class Sign(NamedTuple):
    name: str
    meaning: str
    output: float
    bicubic: float
    noticeable: float
    """The least difference between the two that one could see."""

    @property
    def verdict(self) -> Literal["lower", "alike", "higher"]:
        difference = self.output - self.bicubic
        return "alike" if abs(difference) < self.noticeable else "higher" if difference > 0 else "lower"


class Detail(NamedTuple):
    """The strength of the output's fine detail, over bicubic's."""

    luma: float
    chroma: float


def signs_of_harm(tiles: Sequence[Views]) -> list[Sign]:
    """Those for which the tiles show enough."""
    signs = []
    if grain := _means([_grain(tile) for tile in tiles]):
        output, bicubic = map(math.sqrt, grain)
        signs.append(Sign("Grain on glass", "RMS, in grey levels", output, bicubic, 0.3))
    if overshoot := _means([_overshoot(tile) for tile in tiles]):
        signs.append(Sign("Overshoot at edges", "Levels past the scan's nearby range", *overshoot, 0.5))
    if blocks := _block_edges(tiles):
        signs.append(
            Sign("Block edges", "Steps on the worst line of JPEG's grid, over the usual", *blocks, 0.08)
        )
    return signs


def detail_kept(tiles: Sequence[Views]) -> Detail | None:
    output, bicubic = (
        np.sum([(_fine(planes_of(getattr(x, name)), 2 * x.scale + 1) ** 2).sum((1, 2)) for x in tiles], 0)
        for name in ("output", "bicubic")
    )
    if not np.all(bicubic > ENOUGH / 10):
        return None
    return Detail(math.sqrt(output[0] / bicubic[0]), math.sqrt(output[1:].sum() / bicubic[1:].sum()))


def _means(parts: Sequence[Floats]) -> tuple[float, float] | None:
    """Of output and bicubic, from 2 × pixels for each tile."""
    values = np.concatenate(parts, 1)
    return (float(values[0].mean()), float(values[1].mean())) if values.shape[1] >= ENOUGH else None


def _fine(planes: Floats, side: int) -> Floats:
    return planes - uniform_filter(planes, side, axes=(1, 2))


def _grain(tile: Views) -> Floats:
    smooth = uniform_filter(planes_of(tile.scan)[0], 7)
    lowest = minimum_filter(smooth, 15)
    glass = tile.enlarged((maximum_filter(smooth, 15) - lowest < EVEN) & (lowest > 170) & (lowest < 254.5))
    images = (image.transpose(2, 0, 1).astype(np.float32) for image in (tile.output, tile.bicubic))
    if not glass.any():
        return np.empty((2, 0), np.float32)
    return np.stack([(_fine(image, 8 * tile.scale + 1) ** 2).mean(0)[glass] for image in images])


def _overshoot(tile: Views) -> Floats:
    luma = planes_of(tile.scan)[0]
    low, high = (tile.enlarged(extreme(luma, 5)) for extreme in (minimum_filter, maximum_filter))
    images = np.stack([planes_of(image)[0] for image in (tile.output, tile.bicubic)])
    beyond = np.maximum(images - high, low - images).clip(0)
    # A halo is narrow, so each pixel counts the worst near it.
    return maximum_filter(beyond, 4 * tile.scale + 1, axes=(1, 2))[:, high - low > EDGE]


def _block_edges(tiles: Sequence[Views]) -> tuple[float, float] | None:
    """The mean step between lines, by their place in a block of the scan: the worst over the median."""
    period = BLOCK * tiles[0].scale
    sums, counts = np.zeros((2, 2, period)), np.zeros((2, period))
    for tile in tiles:
        images = np.stack([planes_of(image)[0] for image in (tile.output, tile.bicubic)])
        for axis, (lines, start) in enumerate(((images.mT, tile.region.x), (images, tile.region.y))):
            steps = np.abs(np.diff(lines, axis=1)).sum(2)
            places = (np.arange(steps.shape[1]) + start * tile.scale) % period
            sums[:, axis] += [np.bincount(places, each, period) for each in steps]
            counts[axis] += np.bincount(places, minlength=period) * lines.shape[2]
    if counts.min() < ENOUGH:
        return None
    means = sums / counts + 0.05
    output, bicubic = (means.max(2) / np.median(means, 2)).max(1).tolist()
    return output, bicubic
