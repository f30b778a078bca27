"""Improves a transform that is already close, and says how well the two pictures then agree.

Every transform here takes a point of `fixed` to the same place in `moving`. Both are grey.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.linalg import inv
from numpy.typing import NDArray
from scipy import ndimage

from wsisr.data.registration.warping import Floats, Transform, interior, shift, size_of, warp, zoom
from wsisr.geometry import Region

MIN_SIDE = 32
"""On a smaller overlap, unrelated pictures can agree by chance."""

_MAX_ROUNDS = 12
SETTLED = 0.02
"""In pixels. The error left after a step is much smaller than the step."""
_MIN_CORRELATION = 0.5

AFFINE, SHIFTS = [0, 1, 2, 3, 4, 5], [2, 5]
"""Which entries of a transform's first two rows are free to change."""


class Match(NamedTuple):
    transform: Transform
    correlation: float
    """Of the two pictures' detail, once aligned."""
    strain: float
    """How far, in pixels of `fixed`, the worst strip of the overlap is still out of place."""


def band(image: Floats, grain: float = 1.5, shading: int = 21) -> Floats:
    """A band between two lengths. Finer than the default, scanners differ in focal plane and sharpening."""
    smooth = ndimage.gaussian_filter(image, grain)
    return smooth - ndimage.uniform_filter(smooth, shading)


def evenness(detail: Floats) -> Floats:
    """Weights that keep a few strong edges from deciding alone."""
    energy = detail * detail
    return 1 / np.sqrt(ndimage.uniform_filter(energy, 9) + energy.mean() / 4 + 1e-3)


def _overlap(fixed: Floats, moving: Floats, transform: Transform) -> Region:
    return interior(inv(transform), Region.of(size_of(moving))).clipped(Region.of(size_of(fixed)))


def overlaid(fixed: Floats, moving: Floats, transform: Transform) -> tuple[Floats, Floats]:
    overlap = _overlap(fixed, moving, transform)
    warped = warp(moving, transform @ shift(overlap.x, overlap.y), overlap.size)
    return fixed[overlap.within(Region.of(size_of(fixed)))], warped


def refine(fixed: Floats, moving: Floats, transform: Transform, free: list[int]) -> Match | None:
    """Gauss-Newton steps from within a pixel or two.

    Contrast and blur are fitted beside the motions, so that neither is mistaken for one.
    """
    for _ in range(_MAX_ROUNDS):
        overlap = _overlap(fixed, moving, transform)
        if min(overlap.size) < MIN_SIDE:
            return None
        target, warped = map(band, overlaid(fixed, moving, transform))
        weights = evenness(target)
        target, terms = target * weights, _terms(warped, free) * weights
        fit = _solve(terms, target)
        gain = fit[0]
        if gain <= 0:
            return None
        motion = np.zeros((3, 3))
        motion.flat[free] = fit[2:] / gain
        largest = np.abs(motion).sum(axis=1).max()
        if largest > MIN_SIDE / 4:
            return None
        centred = shift(overlap.x, overlap.y) @ zoom(overlap.width / 2, overlap.height / 2) @ shift(1, 1)
        transform = transform @ (np.eye(3) + motion @ inv(centred))
        if largest < SETTLED:
            residual = (target - np.tensordot(fit, terms, 1)).astype(np.float32)
            correlation = math.sqrt(max(0.0, 1 - float(np.sum(residual**2) / np.sum(target**2))))
            gradients = terms[[2 + free.index(each) for each in SHIFTS]] * gain
            match = Match(transform, correlation, _strain(gradients, residual))
            return match if correlation >= _MIN_CORRELATION else None
    return None


def _terms(image: Floats, free: list[int]) -> Floats:
    """The image, its change under blur, and its change under each motion, with x and y from −1 to 1."""
    height, width = image.shape
    y, x = ((2 * np.arange(n, dtype=np.float32) + 1) / n - 1 for n in (height, width))
    down, across = np.gradient(image)
    levers = (x, y[:, None], np.float32(1))
    motions = [(across, down)[entry // 3] * levers[entry % 3] for entry in free]
    return np.stack([image, ndimage.laplace(image), *motions])


def _solve(terms: Floats, target: Floats, damping: float = 1e-6) -> NDArray[np.float64]:
    """Least squares. `damping` holds still the terms that the picture says little about."""
    rows = terms.reshape(len(terms), -1)
    normal = (rows @ rows.T).astype(np.float64)
    return np.linalg.solve(normal + damping * np.eye(len(rows)), rows @ target.ravel())


def _strain(gradients: Floats, residual: Floats) -> float:
    """Over four strips each way, since stitching seams run along the axes."""
    # A strip of bare glass would otherwise seem to move with its noise.
    damping = float(np.sum(gradients**2)) / 80 + 1e-6
    both = np.concatenate([gradients, residual[None]])
    strips = [strip for axis in (1, 2) for strip in np.array_split(both, 4, axis)]
    return max(math.hypot(*_solve(strip[:2], strip[2], damping)) for strip in strips)
